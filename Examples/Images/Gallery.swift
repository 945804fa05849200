import Foundation
import LocalServer

/// A web site with two pictures, and three ways to disappoint.
enum Gallery {
    static func start() throws -> URL {
        let town = Picture.town(on: [120, 165, 95]).encoded(as: .png)
        let harbour = Picture.town(on: [70, 130, 180]).encoded(as: .jpeg)
        var isBusy = true
        return try LocalServer.start { request in
            switch request.path {
            case "/busy.png" where isBusy:
                isBusy = false
                return .init(503)
            case "/town.png", "/busy.png": return .init(200, body: town)
            case "/harbour.jpg": return .init(200, body: harbour)
            case "/notes.png": return .init(200, body: Data("Remember to buy film.".utf8))
            default: return .init(404)
            }
        }
    }
}

extension Picture {
    /// Rows of houses that grow towards the viewer.
    fileprivate static func town(on ground: Colour) -> Picture {
        let walls: [Colour] = [
            [238, 222, 190], [214, 120, 96], [240, 196, 92], [226, 232, 238], [150, 182, 200],
        ]
        var town = Picture(width: 720, height: 480) { _, _ in ground }
        func paint(x: Int, y: Int, width: Int, height: Int, _ colour: Colour) {
            for row in (y..<y + height).clamped(to: 0..<town.height) {
                for column in (x..<x + width).clamped(to: 0..<town.width) {
                    town.pixels[row * town.width + column] = colour
                }
            }
        }
        var street = 20
        for unit in 3...11 {
            paint(x: 0, y: street, width: town.width, height: unit * 2, [84, 86, 94])
            for (number, x) in stride(from: -unit * unit, to: town.width, by: unit * 7).enumerated() {
                let floors = 1 + (number * number + unit) % 3 % 2
                let top = street - (floors * 2 + 1) * unit
                paint(
                    x: x, y: top, width: unit * 5, height: street - top,
                    walls[(number * 3 + unit) % walls.count])
                for step in 0..<unit * 2 {
                    paint(
                        x: x + step - 2, y: top - step, width: unit * 5 + 4 - step * 2, height: 1,
                        [150, 62, 50])
                }
                for window in 0..<floors * 2 {
                    paint(
                        x: x + (1 + window % 2 * 2) * unit, y: top + (1 + window / 2 * 2) * unit, width: unit,
                        height: unit, [44, 58, 80])
                }
                paint(x: x, y: street + unit, width: unit * 3, height: 1 + unit / 6, [240, 240, 240])
            }
            street += unit * 8
        }
        return town
    }
}
