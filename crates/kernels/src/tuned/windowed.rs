//! Combining each channel over a window: depthwise convolution and pooling.

mod tile;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::padding::{Margins, Recoding, recode};
use super::product::{Numbers, Product};
use super::quantized::finish::{Finish, Patch};
use super::quantized::{Coding, Store};
use super::vector::{Instructions, MOST_LANES};
use super::{Bounds, Context, Cuts, Kernel, Piecewise, Shared, addressable, cells};
use crate::{Window, WindowAxis};
use tile::{Area, Element};

/// About how many sums of integers are gathered before they are finished.
const GATHERED: usize = 4096;

/// A batch of images, and a window that moves over their height and width.
#[derive(Debug, Clone, Copy)]
pub struct Images {
    /// How the window moves.
    pub window: Window,
    /// The number of images.
    pub batch: usize,
    /// The channels of the input and of the output.
    pub channels: usize,
    /// The bounds of the results.
    pub bounds: Bounds,
}

/// How the elements in a window are pooled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Pooling {
    Average,
    Maximum,
}

struct Windowed {
    /// `None` takes a weighted sum.
    pooling: Option<Pooling>,
    /// For integers, which are read in 16 bits.
    finish: Option<Finish>,
    images: Images,
    /// The taps that lie inside the image, at each stop down and at each stop across.
    taps: [Vec<Range<usize>>; 2],
    /// An average's weights.
    ones: Vec<u32>,
    /// Where the first few pixels start.
    targets: Vec<u32>,
}

impl Images {
    /// The elements in the input and in the output.
    fn counts(&self) -> Option<[usize; 2]> {
        let count = |pixels| addressable(&[self.batch, pixels, self.channels]);
        (self.window.0[0] == WindowAxis::UNIT)
            .then_some([count(self.window.inputs())?, count(self.window.outputs())?])
    }

    fn kernel(self, pooling: Option<Pooling>, finish: Option<Finish>) -> Box<dyn Kernel> {
        let [_, down, across] = self.window.0;
        let one = if finish.is_some() {
            0x0001_0001
        } else {
            1.0_f32.to_bits()
        };
        let pixels = GATHERED.div_ceil(self.channels).max(across.output.min(256));
        Box::new(Windowed {
            pooling,
            finish,
            images: self,
            taps: [down, across].map(|axis| (0..axis.output).map(|stop| axis.taps(stop)).collect()),
            ones: vec![one; if pooling.is_some() { self.channels } else { 0 }],
            targets: (0..pixels)
                .map(|pixel| (pixel * self.channels) as u32)
                .collect(),
        })
    }
}

/// A kernel that puts `count` integers in 16 bits, unless they are.
fn widening(count: usize, recoding: Recoding) -> Option<Box<dyn Kernel>> {
    match recoding {
        Recoding::None => None,
        _ => recode(&[Margins::none(count)], recoding, &[0; 2], 0),
    }
}

/// A convolution of each channel alone, with weights of `[taps, channels]`.
pub fn depthwise(numbers: &Numbers, images: Images) -> Option<Product> {
    let [inputs, outputs] = images.counts()?;
    let weights = addressable(&[images.window.size(), images.channels])?;
    let preparation = match numbers {
        Numbers::Real => None,
        Numbers::Integer(integer) => widening(inputs, integer.input.centring()?),
        Numbers::Dynamic(dynamic) => Some(dynamic.quantizer(inputs)?),
    };
    let finish = match numbers.greatest_product() {
        None => None,
        Some(product) => {
            let greatest = i32::try_from(product * images.window.size()).ok()?;
            Some(Finish::new(
                numbers,
                images.bounds,
                [outputs, images.channels],
                greatest as usize,
            )?)
        }
    };
    let centring = numbers
        .weights()
        .map(|weights| Recoding::Centred(weights.narrow, weights.zero_point as i16));
    Some(Product {
        preparation: preparation.into_iter().collect(),
        packing: centring.and_then(|centring| widening(weights, centring)),
        kernel: images.kernel(None, finish),
    })
}

/// Pooling, of floats or of integers as they are stored. It has no weights.
pub fn pool(pooling: Pooling, coding: Option<Coding>, images: Images) -> Option<Product> {
    let [inputs, _] = images.counts()?;
    let mut ends = images
        .window
        .0
        .iter()
        .flat_map(|axis| [axis.taps(0), axis.taps(axis.output - 1)]);
    let spread = images.window.0.iter().any(|axis| axis.dilation > 1);
    if spread || ends.any(|taps| taps.is_empty()) {
        return None;
    }
    let stored = coding.map(|coding| {
        let mut stored = coding;
        stored.zero_point = 0;
        let store = Store {
            zero_point: 0,
            ..coding.store(images.bounds)
        };
        (stored, Finish::storing(store))
    });
    let (stored, finish) = stored.unzip();
    // Sums are divided as floats, which is exact only so far.
    let exact =
        |stored: Coding| (stored.reach() + 1).saturating_mul(images.window.size()) < 1 << 23;
    if pooling == Pooling::Average && !stored.is_none_or(exact) {
        return None;
    }
    Some(Product {
        preparation: stored
            .and_then(|stored| widening(inputs, stored.centring()?))
            .into_iter()
            .collect(),
        packing: None,
        kernel: images.kernel(Some(pooling), finish),
    })
}

impl Windowed {
    fn width(&self) -> usize {
        self.finish.as_ref().map_or(size_of::<f32>(), Finish::width)
    }

    /// Sets `sums`, which are words, for the pixels from `first` on.
    #[allow(unsafe_code)]
    fn pixels(
        &self,
        instructions: Instructions,
        inputs: &[&[u8]],
        first: usize,
        mut sums: &mut [u32],
    ) {
        let (
            Images {
                window,
                batch,
                channels,
                bounds,
            },
            [rows, columns],
        ) = (self.images, &self.taps);
        let [_, down, across] = window.0;
        let element = if self.finish.is_some() {
            Element::Short
        } else {
            Element::Float
        };
        let pixel = channels * element.size();
        let (weights, tap) = match self.pooling {
            Some(_) => (cast_slice(&self.ones), 0),
            None => (&inputs[1][..window.size() * pixel], pixel),
        };
        let input = &inputs[0][..batch * window.inputs() * pixel];
        assert!(
            [input, weights]
                .iter()
                .all(|array| array.as_ptr().addr().is_multiple_of(element.size()))
        );
        let bias = inputs
            .get(2)
            .filter(|bias| element == Element::Float && !bias.is_empty());
        let mut area = Area {
            input: input.as_ptr(),
            weights: weights.as_ptr(),
            bias: bias.map(|bias| &cells(bias)[..channels]),
            output: sums.as_mut_ptr().cast(),
            channels,
            pixels: 0,
            taps: [0; 2],
            steps: [
                down.dilation * across.input * pixel,
                across.dilation * pixel,
            ],
            weight_steps: [across.size * tap, tap],
            next: across.stride * pixel,
            pooling: self.pooling,
            bounds,
        };
        let (mut line, mut x) = (first / across.output, first % across.output);
        while !sums.is_empty() {
            let (image, y) = (line / down.output, line % down.output);
            assert!(image < batch);
            let (end, rows) = (across.output.min(x + sums.len() / channels), &rows[y]);
            // Neighbours that have the same taps inside the image are computed together.
            for alike in columns[x..end].chunk_by(|taps, next| taps == next) {
                let (part, rest) = sums.split_at_mut(alike.len() * channels);
                area.taps = [rows.len(), alike[0].len()];
                if !area.taps.contains(&0) {
                    let row = image * down.input + down.place(y, rows.start);
                    area.input = input
                        [(row * across.input + across.place(x, alike[0].start)) * pixel..]
                        .as_ptr();
                    area.weights =
                        weights[(rows.start * across.size + alike[0].start) * tap..].as_ptr();
                }
                (area.pixels, area.output) = (alike.len(), part.as_mut_ptr().cast());
                // SAFETY: each of these taps of these pixels lies inside the input, whose size and
                // alignment are checked above, as are the weights'. `part` has room for the pixels.
                unsafe { area.compute(instructions, element) };
                (sums, x) = (rest, x + alike.len());
            }
            (line, x) = (line + 1, 0);
        }
    }
}

impl Piecewise for Windowed {
    fn cuts(&self) -> Cuts {
        let Images {
            window,
            batch,
            channels,
            ..
        } = self.images;
        let (pixel, line) = (channels * self.width(), window.0[2].output);
        let unit = if window.outputs() >= 4 * line {
            line
        } else {
            1
        };
        Cuts {
            size: batch * window.outputs() * pixel,
            unit: unit * pixel,
            cost: (window.size().min(1 << 16) + 4) * size_of::<f32>() / self.width(),
            scratch: match self.finish {
                Some(_) => (self.targets.len() * channels + MOST_LANES) * size_of::<i32>(),
                None => 0,
            },
        }
    }

    #[allow(unsafe_code)]
    fn compute(&self, context: &mut Context, start: usize, piece: &mut [u8]) {
        let (instructions, inputs, channels) =
            (context.instructions, context.inputs, self.images.channels);
        let pixel = channels * self.width();
        let Some(finish) = &self.finish else {
            return self.pixels(instructions, inputs, start / pixel, cast_slice_mut(piece));
        };
        let (count, output) = (piece.len() / pixel, Shared::new(piece));
        for done in (0..count).step_by(self.targets.len()) {
            let targets = &self.targets[..self.targets.len().min(count - done)];
            let sums = &mut cast_slice_mut(context.scratch)[..targets.len() * channels];
            self.pixels(instructions, inputs, start / pixel + done, sums);
            let patch = Patch {
                stride: channels,
                channels: 0..channels,
                origin: start / self.width(),
                start: done * channels,
                targets,
                inputs,
            };
            // SAFETY: the piece is this call's own.
            unsafe { finish.apply(instructions, cast_slice(context.scratch), &patch, &output) };
        }
    }
}
