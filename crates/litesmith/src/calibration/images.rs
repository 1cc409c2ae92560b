//! Turns image files into a model's input: upright, resized and normalized.

use std::path::Path;

use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use litesmith_tensor::{Tensor, limits};

use super::Normalization;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::{Port, Signature};

const USUAL: &str = "pixels from 0 to 255 become (pixel - MEAN) / STD, so --normalize 0,255 gives 0 to 1, 127.5,127.5 gives -1 to 1, and 0,1 leaves them as they are";
const ARRAYS: &str = "save the samples with numpy.savez(path, NAME=array, …)";

impl Normalization {
    pub(crate) fn check(&self) -> Result<()> {
        let mut pairs = self.mean.iter().zip(&self.deviation);
        let is_sound = |(mean, deviation): (&f32, &f32)| {
            mean.is_finite() && deviation.is_finite() && *deviation > 0.0
        };
        let is_fraction = |number: &f32| 0.0 < *number && *number < 1.0;
        let (message, help) = if !pairs.all(is_sound) {
            ("--normalize needs finite numbers, and a STD above 0", USUAL)
        } else if self.mean.iter().chain(&self.deviation).all(is_fraction) {
            (
                "the numbers of --normalize are for pixels from 0 to 1, and pixels run from 0 to 255",
                "multiply each by 255",
            )
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Options, message).with_help(help))
    }
}

/// The picture that a signature's only input takes.
pub(super) struct Frame {
    /// `None` keeps each image's own.
    height: Option<usize>,
    width: Option<usize>,
    channels: Channels,
    /// The size of the batch axis, if there is one. An image fills the whole batch.
    batch: Option<usize>,
    normalization: Option<Normalization>,
}

#[derive(Clone, Copy)]
enum Channels {
    Last(usize),
    First(usize),
    /// Grey, with no axis for it.
    Absent,
}

impl Frame {
    pub fn of(signature: &Signature, normalization: Option<Normalization>) -> Result<Self> {
        let [port] = &signature.inputs[..] else {
            let (key, count) = (quoted(&signature.key), signature.inputs.len());
            let message = format!("images feed one input, and signature {key} has {count}");
            return Err(Error::new(ErrorKind::Arrays, message).with_help(ARRAYS));
        };
        let (batch, height, width, channels) = match *port.shape.as_deref().unwrap_or_default() {
            [n, h, w, Some(c @ (1 | 3 | 4))] => (Some(n), h, w, Channels::Last(c)),
            [n, Some(c @ (1 | 3 | 4)), h, w] => (Some(n), h, w, Channels::First(c)),
            [h, w, Some(c @ (1 | 3 | 4))] => (None, h, w, Channels::Last(c)),
            [n @ (None | Some(1)), h, w] => (Some(n), h, w, Channels::Absent),
            [Some(3), h, w] => (None, h, w, Channels::First(3)),
            _ => return Err(no_picture(port)),
        };
        let area = height.unwrap_or(1).saturating_mul(width.unwrap_or(1));
        let batch = batch.map(|size| size.unwrap_or(1));
        if !(1..=limits::TABLE * 4).contains(&area.saturating_mul(batch.unwrap_or(1))) {
            return Err(no_picture(port));
        }
        // An input of integers takes the pixels themselves.
        let takes_floats = port.element_type.0.is_float();
        let normalization = normalization.filter(|_| takes_floats);
        if normalization.is_none() && takes_floats {
            let message = format!(
                "input {} is {}, and nothing says how pixels become its values",
                quoted(&port.name),
                port.describe_type()
            );
            return Err(Error::new(ErrorKind::Options, message).with_help(USUAL));
        }
        Ok(Self {
            height,
            width,
            channels,
            batch,
            normalization,
        })
    }

    /// The image as uint8, or as float32 once it is normalized.
    pub fn read(&self, path: &Path) -> Result<Tensor> {
        let unreadable = |cause: String| {
            Error::new(
                ErrorKind::Arrays,
                format!("cannot read the image {}", quoted(path)),
            )
            .with_detail(cause)
            .with_help("save it again, or take it out of the folder")
        };
        let mut image = upright(path).map_err(|error| unreadable(error.to_string()))?;
        let height = self.height.unwrap_or(image.height() as usize);
        let width = self.width.unwrap_or(image.width() as usize);
        if (image.width(), image.height()) != (width as u32, height as u32) {
            image = image.resize_exact(width as u32, height as u32, FilterType::Triangle);
        }
        let (depth, pixels) = match self.channels {
            Channels::Last(3) | Channels::First(3) => (3, image.into_rgb8().into_raw()),
            Channels::Last(4) | Channels::First(4) => (4, image.into_rgba8().into_raw()),
            _ => (1, grey(image)),
        };
        let shape = [height, width, depth];
        let tensor = match self.normalization {
            None => Tensor::new(shape, pixels),
            Some(Normalization { mean, deviation }) => {
                // Opacity is treated as blue is.
                let channels = (0..depth).map(|channel| channel.min(2)).cycle();
                let pixels = pixels.into_iter().map(f32::from).zip(channels);
                Tensor::new(
                    shape,
                    pixels.map(|(x, c)| (x - mean[c]) / deviation[c]).collect(),
                )
            }
        };
        let arranged = tensor.and_then(|tensor| {
            let tensor = match self.channels {
                Channels::Last(_) => tensor,
                Channels::First(_) => tensor.permuted(&[2, 0, 1])?,
                Channels::Absent => tensor.reshaped([height, width])?,
            };
            tensor.repeated([self.batch.as_slice(), tensor.shape()].concat())
        });
        arranged.map_err(|error| unreadable(error.to_string()))
    }
}

/// Cameras store a picture as the sensor lay, with a note of how to turn it.
fn upright(path: &Path) -> ImageResult<DynamicImage> {
    let reader = ImageReader::open(path)?.with_guessed_format()?;
    let mut decoder = reader.into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// With the weights of BT.601, as in TensorFlow, Pillow and OpenCV; `image` has those of BT.709.
fn grey(image: DynamicImage) -> Vec<u8> {
    let luma = |&[red, green, blue]: &[u8; 3]| {
        let sum = 299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue);
        ((sum + 500) / 1000) as u8
    };
    let pixels = image.into_rgb8().into_raw();
    pixels.as_chunks().0.iter().map(luma).collect()
}

fn no_picture(port: &Port) -> Error {
    let (name, ty) = (quoted(&port.name), port.describe_type());
    let message = format!("input {name} is {ty}, which is not the shape of an image");
    Error::new(ErrorKind::Arrays, message).with_help(ARRAYS)
}
