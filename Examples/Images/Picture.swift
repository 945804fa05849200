import CSTB
import Foundation
import Warren

/// Rows of pixels, each with red, green and blue from 0 to 255.
struct Picture: Sendable {
    typealias Colour = SIMD3<Float>

    enum Format {
        case png, jpeg
    }

    let width: Int
    let height: Int
    var pixels: [Colour]

    init(width: Int, height: Int, colour: (_ x: Int, _ y: Int) -> Colour) {
        (self.width, self.height) = (width, height)
        pixels = (0..<width * height).map { colour($0 % width, $0 / width) }
    }

    /// Reads a PNG or JPEG of up to 50 megapixels. Anything else fails its job for good.
    init(decoding data: Data) throws {
        var (width, height): (Int32, Int32) = (0, 0)
        let (bytes, size) = ([UInt8](data), Int32(clamping: data.count))
        guard stbi_info_from_memory(bytes, size, &width, &height, nil) == 1,
            Int(width) * Int(height) <= 50_000_000,
            let rgb = stbi_load_from_memory(bytes, size, &width, &height, nil, 3)
        else { throw JobError.fail("the file is not a picture of up to 50 megapixels") }
        defer { stbi_image_free(rgb) }
        // `rgb` holds three bytes for each pixel.
        self.init(width: Int(width), height: Int(height)) { x, y in
            let pixel = rgb + (y * Int(width) + x) * 3
            return Colour(Float(pixel[0]), Float(pixel[1]), Float(pixel[2]))
        }
    }

    /// Beyond an edge, the edge goes on.
    subscript(x: Int, y: Int) -> Colour {
        pixels[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)]
    }

    func encoded(as format: Format) -> Data {
        let rgb = pixels.flatMap { [$0.x, $0.y, $0.z].map { UInt8(min(max($0, 0), 255)) } }
        let (width, height) = (Int32(width), Int32(height))
        // The library passes `file` back to `append`, before it returns.
        let append: @convention(c) (UnsafeMutableRawPointer?, UnsafeMutableRawPointer?, Int32) -> Void = {
            file, bytes, count in
            if let bytes {
                file?.assumingMemoryBound(to: Data.self).pointee += Data(bytes: bytes, count: Int(count))
            }
        }
        var file = Data()
        withUnsafeMutablePointer(to: &file) { file in
            switch format {
            case .png: _ = stbi_write_png_to_func(append, file, width, height, 3, rgb, 0)
            case .jpeg: _ = stbi_write_jpg_to_func(append, file, width, height, 3, rgb, 90)
            }
        }
        return file
    }
}
