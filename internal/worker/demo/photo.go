package demo

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
)

// photo draws the nth product as a camera might see it: a vase on a table, before a grey wall.
func photo(n int) []byte {
	const side, top, foot, table = 384, 70, 320, 290
	glazes := [][3]float64{{196, 92, 62}, {58, 104, 150}, {96, 138, 104}, {214, 170, 84}, {128, 88, 132}, {70, 74, 84}}
	glaze, belly := glazes[n%len(glazes)], 3.6+0.45*float64(n%5)
	picture := image.NewRGBA(image.Rect(0, 0, side, side))
	for y := range side {
		radius := 52 + 30*math.Sin(belly*float64(foot-y)/(foot-top)+0.2*float64(n%3))
		for x := range side {
			fromMiddle := float64(x - side/2)
			paint, light := [3]float64{236, 234, 230}, 1-math.Abs(fromMiddle)/3000
			switch {
			case y >= top && y <= foot && math.Abs(fromMiddle) < radius:
				paint, light = glaze, 0.55+0.55*math.Cos(fromMiddle/radius+0.4)
			case math.Hypot((fromMiddle-24)/96, float64(y-foot)/12) < 1: // its shadow
				light *= 0.76
			case y > table:
				light *= 0.9
			}
			picture.SetRGBA(x, y, color.RGBA{R: uint8(paint[0] * light), G: uint8(paint[1] * light), B: uint8(paint[2] * light), A: 255})
		}
	}
	var file bytes.Buffer
	_ = png.Encode(&file, picture) // a Buffer takes everything
	return file.Bytes()
}
