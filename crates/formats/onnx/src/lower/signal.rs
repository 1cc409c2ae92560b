//! Fourier transforms and windows. A complex number is a last axis of size 2.

use std::f64::consts::TAU;

use litesmith_compose::Complex;
use litesmith_compose::fourier::{Direction, inverse_real_transform, transform};
use litesmith_tensor::Tensor;

use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("BlackmanWindow", |cx| window(cx, &[0.42, -0.5, 0.08])),
    Lowering::single("DFT", fourier),
    Lowering::single("HammingWindow", |cx| {
        let (alpha, beta) = match cx.version() {
            ..29 => (25.0 / 46.0, 21.0 / 46.0),
            _ => (0.54, 0.46),
        };
        window(cx, &[cx.real("alpha", alpha)?, -cx.real("beta", beta)?])
    }),
    Lowering::single("HannWindow", |cx| window(cx, &[0.5, -0.5])),
    Lowering::single("MelWeightMatrix", mel_weights),
    Lowering::single("STFT", short_time),
];

/// A sum of cosines with these amplitudes, and 0, 1, 2... periods.
fn window(cx: &Context, amplitudes: &[f64]) -> Result<Value> {
    let [size] = cx.sizes(cx.operand(0)?)?;
    let period = if cx.flag("periodic", true)? {
        size.clone()
    } else {
        &size - 1
    };
    let places = cx.div(
        cx.cast(cx.iota(&size, &[])?, DType::F32)?,
        cx.dim_as(DType::F32, &period, &[])?,
    )?;
    let mut sum = cx.scalar(DType::F32, 0.0)?;
    for (periods, &amplitude) in amplitudes.iter().enumerate() {
        sum = cx.add(
            sum,
            cx.mul(cx.cos(cx.mul(places, TAU * periods as f64)?)?, amplitude)?,
        )?;
    }
    cx.cast(
        sum,
        cx.element_type("output_datatype")?.unwrap_or(DType::F32),
    )
}

/// A triangle for each band, whose corners are whole bins that lie evenly on the mel scale.
fn mel_weights(cx: &Context) -> Result<Value> {
    let numbers = cx.operands::<5>()?.map(|value| cx.graph().uniform(value));
    let [Some(bands), Some(length), Some(rate), Some(low), Some(high)] = numbers else {
        return Err(fault!("its inputs must be constant"));
    };
    let bins = (length / 2.0).floor() + 1.0;
    let most = limits::FOLDED_GROWTH as f64;
    ensure!(
        bands >= 1.0
            && bins >= 1.0
            && bands * bins <= most
            && rate > 0.0
            && (0.0..=high).contains(&low),
        "{bands} bands from {low} to {high} Hz do not fit a transform of {length}"
    );
    let [low, high] = [low, high].map(|hertz| (hertz / 700.0).ln_1p());
    let corner = |number: usize| {
        let hertz = 700.0 * (low + (high - low) / (bands + 2.0) * number as f64).exp_m1();
        ((length + 1.0) * hertz / rate).floor()
    };
    let (bins, bands) = (bins as usize, bands as usize);
    let corners = Vec::from_iter((0..bands + 2).map(corner));
    let weight = |bin: f64, band: &[f64]| match bin {
        _ if bin == band[1] => 1.0,
        _ if bin < band[1] => ((bin - band[0]) / (band[1] - band[0])).max(0.0),
        _ => ((band[2] - bin) / (band[2] - band[1])).max(0.0),
    };
    let rows =
        (0..bins).flat_map(|bin| corners.windows(3).map(move |band| weight(bin as f64, band)));
    let dtype = cx.element_type("output_datatype")?.unwrap_or(DType::F32);
    Ok(cx.constant(Tensor::from_f64s(
        dtype,
        [bins, bands],
        &Vec::from_iter(rows),
    )?))
}

fn parts(cx: &Context, x: Value) -> Result<Complex> {
    let (leading, [count]) = cx.split_dims(x)?;
    match count.size() {
        Some(1) => Complex::of(cx, cx.reshape(x, &leading)?),
        Some(2) => cx.components(x).map(|[re, im]| Complex { re, im }),
        _ => Err(fault!(
            "the last axis of {} must have size 1 or 2",
            cx.ty(x)
        )),
    }
}

/// Transforms the last axis, and keeps the half that a real signal needs if the node says so.
fn spectrum(
    cx: &Context,
    z: Complex,
    length: &Dim,
    direction: Direction,
    is_one_sided: bool,
) -> Result<Complex> {
    let whole = transform(cx, z, std::slice::from_ref(length), direction)?;
    let count = if is_one_sided {
        length.floor_div(2) + 1
    } else {
        length.clone()
    };
    whole.map(&|part| cx.slice(part, cx.rank(part) - 1, 0, &count))
}

fn fourier(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    let axis = match cx.given(2)? {
        Some(axis) => cx.constant_axis(axis, x)?,
        None => cx.axis("axis", if cx.version() < 20 { 1 } else { -2 }, cx.rank(x))?,
    };
    let last = cx.rank(x).saturating_sub(2);
    ensure!(axis + 1 < cx.rank(x), "the last axis cannot be transformed");
    let z = parts(cx, x)?.map(&|part| cx.swap_axes(part, axis, last))?;
    let stated = cx
        .given(1)?
        .map(|length| cx.sizes::<1>(length))
        .transpose()?;
    let (size, is_one_sided) = (cx.dim(x, axis)?, cx.flag("onesided", false)?);
    let direction = if cx.flag("inverse", false)? {
        Direction::Inverse
    } else {
        Direction::Forward
    };
    if direction == Direction::Inverse && is_one_sided {
        let signal = inverse_real_transform(cx, z, &stated.unwrap_or([(size - 1) * 2]))?;
        return cx.append_axes(cx.swap_axes(signal, axis, last)?, 1);
    }
    let [length] = stated.unwrap_or([size]);
    let z = spectrum(cx, z, &length, direction, is_one_sided)?
        .map(&|part| cx.swap_axes(part, axis, last))?;
    cx.pack(&[z.re, z.im], last + 1)
}

fn short_time(cx: &Context) -> Result<Value> {
    let (signal, window) = (cx.operand(0)?, cx.given(2)?);
    let step = cx.constant_int(cx.operand(1)?, "the frame step")?;
    ensure!(
        (1..=i32::MAX.into()).contains(&step),
        "the frame step cannot be {step}"
    );
    let [length] = match (window, cx.given(3)?) {
        (Some(window), _) => cx.dims(window)?,
        (None, Some(length)) => cx.sizes(length)?,
        (None, None) => return Err(fault!("it needs a window or a frame length")),
    };
    let count = (cx.dim(signal, 1)? - &length).floor_div(step) + 1;
    let starts = cx.append_axes(cx.mul(cx.iota(&count, &[signal])?, step as f64)?, 1)?;
    let positions = cx.add(starts, cx.iota(&length, &[])?)?;
    // ONNX Runtime also takes a real signal without its last axis.
    let signal = cx.append_axes(signal, usize::from(cx.rank(signal) == 2))?;
    let frames = parts(cx, signal)?.map(&|part| {
        let frames = cx.gather(part, positions, 1)?;
        window.map_or(Ok(frames), |window| cx.mul(frames, window))
    })?;
    let z = spectrum(
        cx,
        frames,
        &length,
        Direction::Forward,
        cx.flag("onesided", true)?,
    )?;
    cx.pack(&[z.re, z.im], 3)
}
