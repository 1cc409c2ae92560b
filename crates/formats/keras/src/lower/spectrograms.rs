//! Short-time Fourier transforms, and the layers that make spectrograms of them.

use std::f64::consts::{LN_10, TAU};

use litesmith_compose::fourier::real_transform;
use litesmith_compose::{Border, Complex, Sliding, convolution, windows};
use litesmith_tensor::{Tensor, limits};

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("MelSpectrogram", mel),
    // The kernels have the window and the scaling in them.
    Lowering::single("STFTSpectrogram", by_kernels).ignoring(&[
        "fft_length",
        "window",
        "periodic",
        "scaling",
    ]),
];

/// Overlapping runs of the last axis, along a new axis before it.
pub(super) fn frames(b: &Builder, x: Value, length: usize, stride: usize) -> Result<Value> {
    let (leading, [samples]) = b.split_dims(x)?;
    let rows = b.reshape(x, &[leading.iter().product(), samples, Dim::new(1)])?;
    let framed = windows(
        b,
        rows,
        &[length.into()],
        &along_time(stride, Border::Valid),
        0.0,
    )?;
    b.reshape(
        framed,
        &[leading, vec![b.dim(framed, 1)?, length.into()]].concat(),
    )
}

fn along_time(stride: usize, border: Border) -> Sliding {
    Sliding {
        strides: vec![stride],
        dilations: vec![1],
        border,
        channels: Channels::Last,
    }
}

/// The spectrum of each frame, by the node's settings.
pub(super) fn short_time(cx: &Context, mut x: Value) -> Result<Complex> {
    let size: usize = cx.attribute("fft_length")?;
    let length = setting(cx, "sequence_length")?.unwrap_or(size);
    ensure!(
        (1..=size).contains(&length) && size <= limits::TABLE,
        "its lengths are out of range"
    );
    let last = resolve_axis(-1, cx.rank(x))?;
    if flag(cx, "center", true)? {
        let mut margins = vec![(Dim::new(0), Dim::new(0)); last];
        margins.push(((size / 2).into(), (size / 2).into()));
        x = cx.op(
            ops::MirrorPad {
                mode: ops::Mirror::Reflect,
            },
            [x, cx.paddings(x, &margins)?],
        )?;
    }
    let mut framed = frames(cx, x, size, cx.attribute("sequence_stride")?)?;
    let window = match cx.attribute_or("window", text("hann"))? {
        Attribute::Null => None,
        Attribute::Text(_) => Some(raised_cosine(
            cx,
            length,
            choice(cx, "window", &[("hann", 0.5), ("hamming", 0.54)])?,
        )?),
        given => Some(tensor_as(cx, &given, DType::F32)?),
    };
    if let Some(window) = window {
        let before = (size - length) / 2;
        framed = cx.mul(
            framed,
            cx.pad_axis(
                window,
                0,
                (before.into(), (size - length - before).into()),
                0.0,
            )?,
        )?;
    }
    Complex::of(cx, real_transform(cx, framed, &[size.into()])?)
}

/// `tf.signal.stft`, whose frames are not centred, and are padded after the window is applied.
pub(super) fn tensorflow_short_time(cx: &Context) -> Result<Value> {
    let (mut x, length, stride): (_, usize, usize) = (
        real_input(cx)?,
        cx.attribute("frame_length")?,
        cx.attribute("frame_step")?,
    );
    ensure!(
        (1..=limits::TABLE).contains(&length) && stride > 0,
        "its lengths are out of range"
    );
    if flag(cx, "pad_end", false)? {
        let (leading, [samples]) = cx.split_dims(x)?;
        let needed = (samples.ceil_div(stride as i64) - 1) * stride as i64 + length as i64;
        x = cx.pad_axis(
            x,
            leading.len(),
            (Dim::new(0), (needed - samples).maximum(&Dim::new(0))),
            0.0,
        )?;
    }
    let mut framed = frames(cx, x, length, stride)?;
    if cx.optional("window_fn")? != Some(Attribute::Null) {
        let middle = choice(
            cx,
            "window_fn",
            &[("hann_window", 0.5), ("hamming_window", 0.54)],
        )?;
        framed = cx.mul(framed, raised_cosine(cx, length, middle)?)?;
    }
    let size = setting(cx, "fft_length")?.unwrap_or(length.next_power_of_two());
    real_transform(cx, framed, &[size.into()])
}

/// TensorFlow's periodic window, which is periodic only at an even length.
fn raised_cosine(b: &Builder, length: usize, middle: f64) -> Result<Value> {
    let period = (length - length % 2) as f64;
    let height = |at: usize| match length {
        1 => 1.0,
        _ => middle - (1.0 - middle) * (TAU * at as f64 / period).cos(),
    };
    b.vector(DType::F32, &Vec::from_iter((0..length).map(height)))
}

/// Triangular filters that are evenly spaced on the mel scale, as `[bins, bands]`.
fn mel_filters(cx: &Context, bins: usize) -> Result<Value> {
    let (bands, highest): (usize, _) = (
        cx.attribute("num_mel_bins")?,
        number(cx, "sampling_rate", 16000.0)? / 2.0,
    );
    ensure!(bins * bands <= limits::TABLE, "it has too many bands");
    let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
    let (low, high) = (
        mel(number(cx, "min_freq", 20.0)?),
        mel(number(cx, "max_freq", highest)?),
    );
    let share = |at: usize| {
        let (bin, band) = (at / bands, at % bands);
        let place = (mel(highest * bin as f64 / (bins - 1) as f64) - low) / (high - low)
            * (bands + 1) as f64;
        if bin == 0 {
            0.0
        } else {
            (1.0 - (place - (band + 1) as f64).abs()).max(0.0)
        }
    };
    Ok(cx.constant(Tensor::from_f64s(
        DType::F32,
        [bins, bands],
        &Vec::from_iter((0..bins * bands).map(share)),
    )?))
}

fn mel(cx: &Context) -> Result<Value> {
    let spectrum = short_time(cx, real_input(cx)?)?;
    let power = cx.add(cx.square(spectrum.re)?, cx.square(spectrum.im)?)?;
    let energy = match number(cx, "mag_exp", 2.0)? {
        2.0 => power,
        exponent => cx.pow(power, exponent / 2.0)?,
    };
    let (rank, bins) = (
        cx.rank(energy),
        cx.attribute::<usize>("fft_length")? / 2 + 1,
    );
    let mut bands = cx.matmul(energy, mel_filters(cx, bins)?)?;
    let (least, reference, range) = (
        number(cx, "min_power", 1e-10)?,
        number(cx, "ref_power", 1.0)?,
        number(cx, "top_db", 80.0)?,
    );
    if flag(cx, "power_to_db", true)? {
        let decibels = cx.mul(cx.log(cx.maximum(bands, least)?)?, 10.0 / LN_10)?;
        let decibels = cx.sub(decibels, 10.0 * reference.abs().max(least).log10())?;
        // The loudest of the whole batch sets the floor.
        let loudest = cx.reduce_max(decibels, &Vec::from_iter(0..rank), false)?;
        bands = cx.maximum(decibels, cx.sub(loudest, range)?)?;
    }
    cx.swap_axes(bands, rank - 2, rank - 1)
}

fn by_kernels(cx: &Context) -> Result<Value> {
    let (x, layout) = (real_input(cx)?, channels(cx)?);
    let signals = cx.swap_axes(x, 1, layout.axis(3))?;
    let [batch, count, samples] = cx.dims(signals)?;
    let rows = cx.reshape(signals, &[&batch * &count, samples, Dim::new(1)])?;
    let length: usize = cx.attribute("frame_length")?;
    let border = choice(
        cx,
        "padding",
        &[("valid", Border::Valid), ("same", Border::Same)],
    )?;
    let sliding = along_time(setting(cx, "frame_step")?.unwrap_or(length / 2), border);
    let part = |name| convolution(cx, rows, weight(cx, name)?, &sliding);
    let (re, im) = (|| part("real_kernel"), || part("imag_kernel"));
    let power = || cx.add(cx.square(re()?)?, cx.square(im()?)?);
    let magnitude = || cx.sqrt(cx.maximum(power()?, EPSILON)?);
    let spectra = match &*cx.attribute_or("mode", String::from("log"))? {
        "real" => re()?,
        "imag" => im()?,
        "angle" => cx.atan2(im()?, re()?)?,
        "stft" => cx.concatenate(&[re()?, im()?], 2)?,
        "magnitude" => magnitude()?,
        "log" => cx.log(magnitude()?)?,
        "psd" => {
            // All but the outermost frequencies stand for their negatives too.
            let power = power()?;
            let bins = cx.dim(power, 2)?.size().unwrap_or(0);
            let factors = (0..bins).map(|bin| {
                if bin == 0 || bin + 1 == bins {
                    1.0
                } else {
                    2.0
                }
            });
            cx.mul(power, cx.vector(DType::F32, &Vec::from_iter(factors))?)?
        }
        other => return Err(fault!("mode = {other:?} is not supported")),
    };
    let [_, steps, bins] = cx.dims(spectra)?;
    let spectra = cx.reshape(
        spectra,
        &[batch.clone(), count.clone(), steps.clone(), bins.clone()],
    )?;
    match (layout, flag(cx, "expand_dims", false)?) {
        (Channels::First, true) => Ok(spectra),
        (Channels::Last, true) => cx.transpose(spectra, &[0, 2, 3, 1]),
        (Channels::First, false) => cx.reshape(
            cx.transpose(spectra, &[0, 1, 3, 2])?,
            &[batch, count * bins, steps],
        ),
        (Channels::Last, false) => cx.reshape(
            cx.transpose(spectra, &[0, 2, 1, 3])?,
            &[batch, steps, count * bins],
        ),
    }
}
