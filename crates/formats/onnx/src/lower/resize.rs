//! Resizing images. What LiteRT's two kernels compute is left to them.

mod stretch;

use litesmith_compose::Channels;
use litesmith_compose::resampling::{Filter, Resampling};

use self::stretch::{Stretch, stretches};
use super::prelude::*;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("Resize", resize),
    Lowering::single("Upsample", resize),
];

/// Where the result's pixels lie over the input's.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    HalfPixel,
    /// The same, centered where the size was rounded.
    Symmetric,
    /// The same, but a single pixel is the first.
    PyTorch,
    Corners,
    Origin,
    /// Centers of the result's pixels over the edges of the input's.
    Shifted,
    /// Corners on those of a region.
    Region,
}

/// Which pixel is nearest to a place.
#[derive(Clone, Copy, PartialEq)]
enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when enlarging, and up when shrinking.
    Inward,
}

/// What a node does, along any axis.
struct Method {
    /// None takes the nearest pixel.
    filter: Option<Filter>,
    placement: Placement,
    rounding: Rounding,
    antialias: bool,
    excludes_outside: bool,
    filler: f64,
}

impl Method {
    fn of(cx: &Context) -> Result<Self> {
        let cubic = Some(Filter::Cubic(cx.real("cubic_coeff_a", -0.75)?));
        let linear = Some(Filter::Triangle);
        let placements = [
            ("half_pixel", Placement::HalfPixel),
            ("half_pixel_symmetric", Placement::Symmetric),
            ("pytorch_half_pixel", Placement::PyTorch),
            ("align_corners", Placement::Corners),
            ("asymmetric", Placement::Origin),
            ("tf_half_pixel_for_nn", Placement::Shifted),
            ("tf_crop_and_resize", Placement::Region),
        ];
        let roundings = [
            ("round_prefer_floor", Rounding::HalfDown),
            ("round_prefer_ceil", Rounding::HalfUp),
            ("floor", Rounding::Down),
            ("ceil", Rounding::Up),
        ];
        let (placement, rounding) = match cx.version() {
            ..11 => (Placement::Origin, Rounding::Inward),
            _ => (
                cx.choice("coordinate_transformation_mode", &placements)?,
                cx.choice("nearest_mode", &roundings)?,
            ),
        };
        Ok(Self {
            filter: cx.choice(
                "mode",
                &[
                    ("nearest", None),
                    ("linear", linear),
                    ("bilinear", linear),
                    ("cubic", cubic),
                ],
            )?,
            placement,
            rounding,
            antialias: cx.flag("antialias", false)?,
            excludes_outside: cx.flag("exclude_outside", false)?,
            filler: cx.real("extrapolation_value", 0.0)?,
        })
    }

    /// Where each new pixel lies in the input, as floats. The steps are ONNX Runtime's, whose
    /// rounding decides which pixel is nearest.
    fn places(&self, cx: &Context, x: Value, stretch: &Stretch) -> Result<Value> {
        let real = |dim: &Dim| cx.dim_as(DType::F32, dim, &[x]);
        let (from, to, scale) = (real(&stretch.from)?, real(&stretch.to)?, stretch.scale);
        let pixels = cx.cast(cx.iota(&stretch.to, &[x])?, DType::F32)?;
        let centers = || cx.div(cx.add(pixels, 0.5)?, scale);
        let (last, gaps) = (cx.sub(from, 1.0)?, cx.maximum(cx.sub(to, 1.0)?, 1.0)?);
        match (self.placement, stretch.region) {
            (Placement::HalfPixel, _) => cx.sub(centers()?, 0.5),
            (Placement::PyTorch, _) => {
                cx.select(cx.greater(to, 1.0)?, cx.sub(centers()?, 0.5)?, 0.0)
            }
            (Placement::Symmetric, _) => {
                let lost = cx.sub(1.0, cx.div(to, cx.mul(scale, from)?)?)?;
                cx.sub(cx.add(cx.mul(cx.mul(from, 0.5)?, lost)?, centers()?)?, 0.5)
            }
            (Placement::Origin, _) => cx.div(pixels, scale),
            (Placement::Shifted, _) => centers(),
            (Placement::Region, Some([start, end])) => {
                let offsets = cx.div(cx.mul(cx.mul(pixels, cx.sub(end, start)?)?, last)?, gaps)?;
                let middle = cx.mul(cx.mul(cx.add(start, end)?, 0.5)?, last)?;
                cx.select(
                    cx.greater(to, 1.0)?,
                    cx.add(cx.mul(start, last)?, offsets)?,
                    middle,
                )
            }
            (Placement::Corners | Placement::Region, _) => cx.div(cx.mul(pixels, last)?, gaps),
        }
    }

    /// The int32 position of the pixel that is nearest to each new one.
    fn nearest(&self, cx: &Context, x: Value, stretch: &Stretch) -> Result<Value> {
        let places = self.places(cx, x, stretch)?;
        let whole = match self.rounding {
            Rounding::HalfDown => cx.ceil(cx.sub(places, 0.5)?)?,
            Rounding::HalfUp => cx.floor(cx.add(places, 0.5)?)?,
            Rounding::Down => cx.floor(places)?,
            Rounding::Up => cx.ceil(places)?,
            Rounding::Inward => cx.select(
                cx.less(stretch.scale, 1.0)?,
                cx.ceil(places)?,
                cx.floor(places)?,
            )?,
        };
        cx.clamp(
            cx.cast(whole, DType::I32)?,
            0.0,
            cx.dim_value(&(&stretch.from - 1), &[x])?,
        )
    }

    /// Resizes one axis, which `x` has at `axis`, with gathers.
    fn along(&self, cx: &Context, x: Value, axis: usize, stretch: &Stretch) -> Result<Value> {
        let places = self.places(cx, x, stretch)?;
        let resized = match self.filter {
            None => cx.gather(x, self.nearest(cx, x, stretch)?, axis)?,
            Some(filter) => {
                let step = cx.maximum(cx.div(1.0, stretch.scale)?, 1.0)?;
                let width = if self.antialias {
                    step
                } else {
                    cx.scalar(DType::F32, 1.0)?
                };
                Resampling::new(cx, x, axis, &stretch.to)?.at(
                    filter,
                    places,
                    width,
                    self.excludes_outside,
                )?
            }
        };
        if stretch.region.is_none() {
            return Ok(resized);
        }
        let is_inside = cx.within(
            places,
            0.0,
            cx.dim_as(DType::F32, &(&stretch.from - 1), &[x])?,
        )?;
        cx.select(
            cx.append_axes(is_inside, cx.rank(x) - axis - 1)?,
            resized,
            self.filler,
        )
    }

    /// LiteRT's operator that does the same to these axes, if one does.
    fn builtin(&self, cx: &Context, x: Value, stretches: &[Stretch]) -> Option<litesmith_ir::Op> {
        if stretches.iter().any(|stretch| stretch.region.is_some()) || cx.dtype(x) != DType::F32 {
            return None;
        }
        let Some(filter) = self.filter else {
            let mut forms = [false, true].into_iter();
            let half_pixel_centers = forms.find(|&half| {
                stretches
                    .iter()
                    .all(|stretch| self.picks_as_builtin(cx, x, stretch, half))
            })?;
            return Some(
                ops::ResizeNearestNeighbor {
                    align_corners: false,
                    half_pixel_centers,
                }
                .into(),
            );
        };
        let (align_corners, half_pixel_centers) = match self.placement {
            Placement::Corners => (true, false),
            Placement::Origin => (false, false),
            Placement::HalfPixel | Placement::Symmetric | Placement::PyTorch => (false, true),
            Placement::Shifted | Placement::Region => return None,
        };
        let fits = |stretch: &Stretch| {
            (stretch.is_exact || align_corners)
                && (!self.antialias || stretch.from.is_at_most(&stretch.to))
        };
        (filter == Filter::Triangle && stretches.iter().all(fits)).then(|| {
            ops::ResizeBilinear {
                align_corners,
                half_pixel_centers,
            }
            .into()
        })
    }

    /// Whether `RESIZE_NEAREST_NEIGHBOR` picks the same pixels.
    fn picks_as_builtin(
        &self,
        cx: &Context,
        x: Value,
        stretch: &Stretch,
        half_pixel_centers: bool,
    ) -> bool {
        if let Some((from, to)) = stretch.from.fixed().zip(stretch.to.fixed()) {
            let (offset, step) = (
                if half_pixel_centers { 0.5 } else { 0.0 },
                from as f32 / to as f32,
            );
            let theirs =
                (0..to).map(|pixel| (((pixel as f32 + offset) * step) as i64).min(from - 1));
            let ours = self
                .nearest(cx, x, stretch)
                .ok()
                .and_then(|ours| cx.graph().ints(ours));
            return ours.is_some_and(|ours| ours.into_iter().eq(theirs));
        }
        // These repeat each pixel a whole number of times. Only with half pixels, or a power of
        // two, is LiteRT's rounding sure to agree.
        let repeats = match self.placement {
            Placement::Origin => matches!(self.rounding, Rounding::Down | Rounding::Inward),
            Placement::Shifted => self.rounding == Rounding::Down,
            Placement::HalfPixel | Placement::Symmetric | Placement::PyTorch => {
                matches!(self.rounding, Rounding::HalfDown | Rounding::HalfUp)
            }
            Placement::Corners | Placement::Region => false,
        };
        let times = stretch
            .to
            .exact_div(&stretch.from)
            .and_then(|times| times.size());
        repeats
            && stretch.is_exact
            && times.is_some_and(|times| half_pixel_centers || times.is_power_of_two())
    }
}

fn resize(cx: &Context) -> Result<Value> {
    let (input, method) = (cx.operand(0)?, Method::of(cx)?);
    let (dtype, rank) = (cx.dtype(input), cx.rank(input));
    let mut x = if method.filter.is_some() {
        cx.cast(input, DType::F32)?
    } else {
        input
    };
    let mut stretches = stretches(cx, x, method.placement == Placement::Region)?;
    let builtin = method
        .builtin(cx, x, &stretches)
        .filter(|_| !stretches.is_empty());
    let channels = [Channels::First, Channels::Last]
        .into_iter()
        .find(|channels| {
            (3..=4).contains(&rank)
                && stretches
                    .iter()
                    .all(|stretch| ![0, channels.axis(rank)].contains(&stretch.axis))
        });
    if let Some((op, channels)) = builtin.zip(channels) {
        let mut dims = cx.shape(x).to_vec();
        for Stretch { axis, from, to, .. } in stretches.drain(..) {
            if method.placement == Placement::PyTorch
                && method.filter.is_some()
                && !from.is_at_most(&to)
            {
                // All of the axis, unless it shrinks to its first pixel.
                let read = from.minimum(&((&to - 1) * &from + 1));
                x = cx.slice(x, axis, 0, if to.bounds().0 > 1 { from } else { read })?;
            }
            dims[axis] = to;
        }
        dims.remove(channels.axis(rank));
        let size = [
            if rank == 4 {
                dims[1].clone()
            } else {
                Dim::new(1)
            },
            dims[rank - 2].clone(),
        ];
        let added: &[usize] = if rank == 4 { &[] } else { &[1] };
        x = channels.as_last(cx, x, &|image| {
            let resized = cx.op(
                op.clone(),
                [
                    cx.expand_dims(image, added)?,
                    cx.dims_value(&size, &[input])?,
                ],
            )?;
            cx.squeeze(resized, added)
        })?;
    }
    // A gather copies whole pixels if the channels come last.
    x = match channels {
        Some(Channels::First) if !stretches.is_empty() => {
            Channels::First.as_last(cx, x, &|image| {
                stretches.iter().try_fold(image, |image, stretch| {
                    method.along(cx, image, stretch.axis - 1, stretch)
                })
            })?
        }
        _ => stretches
            .iter()
            .try_fold(x, |x, stretch| method.along(cx, x, stretch.axis, stretch))?,
    };
    ensure!(
        dtype.is_float() || method.filter.is_none(),
        "interpolating integers is not supported; cast them to floats first"
    );
    cx.cast(x, dtype)
}
