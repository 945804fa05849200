extension Picture {
    /// Shrinks the picture, each new pixel being the mean of those that it covers.
    func resized(toWidth newWidth: Int) -> Picture {
        let newWidth = min(max(newWidth, 1), width)
        let newHeight = max(height * newWidth / width, 1)
        return Picture(width: newWidth, height: newHeight) { x, y in
            mean(
                x * width / newWidth..<(x + 1) * width / newWidth,
                y * height / newHeight..<(y + 1) * height / newHeight)
        }
    }

    /// Keeps a band across the middle sharp, blurs more and more away from it, and deepens the colours.
    func tiltShifted() -> Picture {
        func around(_ centre: Int, inRow y: Int) -> Range<Int> {
            let distance = abs(Float(y) / Float(height) - 0.55)
            let radius = Int(max(distance - 0.08, 0) * Float(width) / 36)
            return centre - radius..<centre + radius + 1
        }
        let across = Picture(width: width, height: height) { x, y in mean(around(x, inRow: y), y..<y + 1) }
        return Picture(width: width, height: height) { x, y in
            let colour = across.mean(x..<x + 1, around(y, inRow: y))
            let grey = (colour.x + colour.y + colour.z) / 3
            return (colour - grey) * 1.3 + grey
        }
    }

    private func mean(_ columns: Range<Int>, _ rows: Range<Int>) -> Colour {
        var (red, green, blue): (Float, Float, Float) = (0, 0, 0)
        for y in rows {
            for x in columns {
                let pixel = self[x, y]
                (red, green, blue) = (red + pixel.x, green + pixel.y, blue + pixel.z)
            }
        }
        let count = Float(columns.count * rows.count)
        return Colour(red / count, green / count, blue / count)
    }
}
