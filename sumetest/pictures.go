package sumetest

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"math"
	"math/rand/v2"
)

const pictureSide = 256

// paint draws the nth picture: hills under a sun, in colours of their own.
func paint(n int) []byte {
	random := rand.New(rand.NewPCG(uint64(n), 1))
	hue := random.Float64()
	const skyBands, sun, hills = 32, 32, 3
	var palette color.Palette
	for band := range skyBands {
		down := float64(band) / skyBands
		palette = append(palette, shade(hue+0.2*down, 0.55+0.4*down, 0.16))
	}
	palette = append(palette, shade(hue+0.25, 0.98, 0.05))
	for hill := range hills {
		palette = append(palette, shade(hue-0.04*float64(hill), 0.52-0.16*float64(hill), 0.12))
	}

	picture := image.NewPaletted(image.Rect(0, 0, pictureSide, pictureSide), palette)
	sunX, sunY, sunRadius := 50+156*random.Float64(), 50+60*random.Float64(), 16+22*random.Float64()
	phase, waves := 6*random.Float64(), 0.012+0.02*random.Float64()
	for x := range pictureSide {
		for y := range pictureSide {
			index := y * skyBands / pictureSide
			if math.Hypot(float64(x)-sunX, float64(y)-sunY) < sunRadius {
				index = sun
			}
			picture.SetColorIndex(x, y, uint8(index))
		}
		for hill := range hills {
			h := float64(hill)
			for y := int(150 + 32*h + 16*math.Sin(float64(x)*waves*(1+h/3)+phase*(h+1))); y < pictureSide; y++ {
				picture.SetColorIndex(x, y, uint8(sun+1+hill))
			}
		}
	}
	var file bytes.Buffer
	_ = png.Encode(&file, picture) // a Buffer takes everything
	return file.Bytes()
}

// shade mixes a colour. hue goes once around the colour wheel from 0 to 1.
func shade(hue, light, strength float64) color.Color {
	channel := func(offset float64) uint8 {
		return uint8(255 * min(1, max(0, light+strength*math.Cos(2*math.Pi*(hue-offset)))))
	}
	return color.RGBA{R: channel(0), G: channel(1.0 / 3), B: channel(2.0 / 3), A: 255}
}
