//! Operators that take a part of a tensor, or add a border to it.

use super::prelude::*;
use super::reader::RESULTS;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("CenterCropPad", center_crop_pad),
    Lowering::single("Pad", pad),
    Lowering::single("Slice", slice),
    Lowering::multiple("Split", split),
    Lowering::single("Trilu", triangle),
];

fn slice(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    let shape = cx.shape(x);
    let bounds = |name, position| {
        cx.scalars(
            cx.list(name, position)?
                .ok_or_else(|| fault!("the {name} are missing"))?,
        )
    };
    let (starts, ends) = (bounds("starts", 1)?, bounds("ends", 2)?);
    let axes = cx
        .listed_axes("axes", 3, shape.len())?
        .unwrap_or_else(|| (0..starts.len()).collect());
    let steps = cx.given(4)?.map_or_else(
        || Ok(vec![cx.int(1); starts.len()]),
        |steps| cx.scalars(steps),
    )?;
    ensure!(
        [ends.len(), axes.len(), steps.len()] == [starts.len(); 3] && starts.len() <= shape.len(),
        "the starts, ends, axes and steps do not fit each other and {shape}"
    );
    if axes.is_empty() {
        return Ok(x);
    }
    let mut op = ops::StridedSlice {
        end_mask: ((1_i64 << shape.len()) - 1) as i32,
        ..Default::default()
    };
    let [mut begin, mut end, mut strides] =
        [0, 0, 1].map(|number| vec![cx.int(number); shape.len()]);
    let number = |value| cx.graph().uniform(value);
    for (place, &axis) in axes.iter().enumerate() {
        (begin[axis], end[axis], strides[axis]) = (starts[place], ends[place], steps[place]);
        // LiteRT takes the magnitude of a step, which the lowest int32 has none of.
        if number(strides[axis]) == Some(i32::MIN.into()) {
            strides[axis] = cx.int((-i32::MAX).into());
        }
        let is_forwards = number(strides[axis]).map(|step| step > 0.0);
        // Backwards, a start before the first element is the first element.
        if is_forwards != Some(true) && number(begin[axis]).is_none_or(|start| start < -1.0) {
            begin[axis] = cx.maximum(begin[axis], cx.dim_value(&-&shape[axis], &[x])?)?;
        }
        // Exporters spell "to the end" as a huge number, and ONNX Runtime takes it either way.
        let is_open = number(end[axis]).is_some_and(|end| {
            end >= f64::from(i32::MAX) && is_forwards.is_some()
                || end <= f64::from(-i32::MAX) && is_forwards == Some(false)
        });
        match is_open {
            true => end[axis] = cx.int(0),
            false => op.end_mask &= !(1 << axis),
        }
    }
    cx.op(
        op,
        [
            x,
            cx.pack(&begin, 0)?,
            cx.pack(&end, 0)?,
            cx.pack(&strides, 0)?,
        ],
    )
}

/// Parts of these sizes, which must fill the axis.
pub(super) fn parts(cx: &Context, x: Value, axis: usize, sizes: &[Dim]) -> Result<Vec<Value>> {
    let (total, whole) = (sizes.iter().sum::<Dim>(), cx.dim(x, axis)?);
    ensure!(
        !total.differs_from(&whole),
        "parts of {total} in all do not fill an axis of {whole}"
    );
    let fixed = sizes
        .iter()
        .map(|size| size.size().filter(|&size| size > 0));
    if let Some(fixed) = fixed.collect::<Option<Vec<_>>>() {
        return cx.split(x, axis, &fixed);
    }
    let starts = sizes.iter().scan(Dim::new(0), |end, size| {
        Some(std::mem::replace(end, &*end + size))
    });
    starts
        .zip(sizes)
        .map(|(start, size)| cx.slice(x, axis, start, size))
        .collect()
}

fn split(cx: &Context) -> Result<Vec<Value>> {
    let x = cx.operand(0)?;
    let axis = cx.axis("axis", 0, cx.rank(x))?;
    let count: usize = cx.attribute(RESULTS)?;
    let stated = cx.optional::<usize>("num_outputs")?;
    ensure!(
        (1..=limits::RESULTS).contains(&count) && stated.is_none_or(|stated| stated == count),
        "it cannot have {count} results"
    );
    let whole = cx.dim(x, axis)?;
    let sizes = match cx
        .list("split", 1)?
        .filter(|&sizes| cx.shape(sizes).count() != 0)
    {
        Some(sizes) => cx.sizes_in(sizes)?,
        None if stated.is_none() => vec![whole.floor_div(count); count],
        None => {
            let each = whole.ceil_div(count as i64);
            let size = |part: usize| match whole.fixed() {
                Some(_) => each.minimum(&(&whole - &each * part)).maximum(&Dim::new(0)),
                None if part + 1 == count => &whole - &each * part,
                None => each.clone(),
            };
            (0..count).map(size).collect()
        }
    };
    ensure!(
        sizes.len() == count,
        "{} sizes do not fit {count} results",
        sizes.len()
    );
    parts(cx, x, axis, &sizes)
}

#[derive(Clone, Copy, PartialEq)]
enum Surround {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

fn pad(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    let rank = cx.rank(x);
    let modes = [
        ("constant", Surround::Constant),
        ("reflect", Surround::Reflect),
        ("edge", Surround::Edge),
        ("wrap", Surround::Wrap),
    ];
    let surround = cx.choice("mode", &modes)?;
    let pads = cx.scalars(
        cx.list("pads", 1)?
            .ok_or_else(|| fault!("the pads are missing"))?,
    )?;
    let axes = cx
        .listed_axes("axes", 3, rank)?
        .unwrap_or_else(|| (0..rank).collect());
    ensure!(
        pads.len() == 2 * axes.len(),
        "{} pads do not fit {} axes",
        pads.len(),
        axes.len()
    );

    let positive =
        |pad| Ok::<_, litesmith_ir::Fault>(cx.sizes::<1>(cx.maximum(pad, 0.0)?)?[0].clone());
    let none = vec![(Dim::new(0), Dim::new(0)); rank];
    let (mut margins, mut crops) = (none.clone(), none);
    for (place, &axis) in axes.iter().enumerate() {
        let [before, after] = [pads[place], pads[place + axes.len()]];
        margins[axis] = (positive(before)?, positive(after)?);
        crops[axis] = (positive(cx.neg(before)?)?, positive(cx.neg(after)?)?);
    }
    let cropped = |x| {
        crops
            .iter()
            .enumerate()
            .try_fold(x, |x, (axis, (first, last))| {
                let kept = cx.dim(x, axis)? - first - last;
                ensure!(kept.bounds().1 >= 0, "it crops more than axis {axis} has");
                cx.slice(x, axis, first, kept)
            })
    };
    // A negative pad may crop a constant border too, but others continue what it leaves.
    match surround {
        Surround::Constant => cropped(surrounded(cx, x, &margins, surround)?),
        _ => surrounded(cx, cropped(x)?, &margins, surround),
    }
}

fn surrounded(cx: &Context, x: Value, margins: &[(Dim, Dim)], surround: Surround) -> Result<Value> {
    let stated = cx.scalar(cx.dtype(x), cx.real("value", 0.0)?)?;
    let filler = cx
        .given(2)?
        .filter(|&filler| cx.shape(filler).count() != 0)
        .unwrap_or(stated);
    let is_zero = cx.graph().uniform(filler) == Some(0.0);
    let fits_a_mirror = cx
        .shape(x)
        .iter()
        .zip(margins)
        .all(|(size, (before, after))| {
            let widest = before.maximum(after);
            widest == 0 || !size.is_at_most(&widest)
        });
    match surround {
        _ if margins
            .iter()
            .all(|(before, after)| *before == 0 && *after == 0) =>
        {
            Ok(x)
        }
        Surround::Constant if is_zero => cx.pad(x, margins),
        Surround::Constant => cx.op(
            ops::PadV2,
            [x, cx.paddings(x, margins)?, cx.reshape(filler, &[])?],
        ),
        Surround::Reflect if fits_a_mirror => cx.op(
            ops::MirrorPad {
                mode: ops::Mirror::Reflect,
            },
            [x, cx.paddings(x, margins)?],
        ),
        _ => margins
            .iter()
            .enumerate()
            .try_fold(x, |x, (axis, margins)| {
                continued(cx, x, axis, margins, surround)
            }),
    }
}

/// Pads one axis with elements of its own.
fn continued(
    cx: &Context,
    x: Value,
    axis: usize,
    (before, after): &(Dim, Dim),
    surround: Surround,
) -> Result<Value> {
    if *before == 0 && *after == 0 {
        return Ok(x);
    }
    let size = cx.dim(x, axis)?;
    let value = |dim: &Dim| cx.dim_value(dim, &[x]);
    let places = cx.sub(cx.iota(&(&size + before + after), &[x])?, value(before)?)?;
    let sources = match surround {
        Surround::Wrap => cx.floor_mod(places, value(&size)?)?,
        Surround::Reflect => {
            compose::grid::reflected(cx, places, value(&size)?, ops::Mirror::Reflect)?
        }
        _ => cx.clamp(places, 0.0, value(&(size - 1))?)?,
    };
    cx.gather(x, sources, axis)
}

fn center_crop_pad(cx: &Context) -> Result<Value> {
    let [mut x, shape] = cx.operands()?;
    let axes = cx
        .listed_axes("axes", 2, cx.rank(x))?
        .unwrap_or_else(|| (0..cx.rank(x)).collect());
    let sizes = cx.sizes_in(shape)?;
    ensure!(
        sizes.len() == axes.len(),
        "{} sizes do not fit {} axes",
        sizes.len(),
        axes.len()
    );
    for (axis, wanted) in axes.into_iter().zip(sizes) {
        let size = cx.dim(x, axis)?;
        let kept = size.minimum(&wanted);
        let (cropped, added) = (size - &kept, wanted - &kept);
        x = cx.slice(x, axis, cropped.floor_div(2), kept)?;
        x = cx.pad_axis(
            x,
            axis,
            (added.floor_div(2), &added - added.floor_div(2)),
            0.0,
        )?;
    }
    Ok(x)
}

fn triangle(cx: &Context) -> Result<Value> {
    let x = cx.operand(0)?;
    let diagonal = cx
        .given(1)?
        .map_or_else(|| Ok(vec![cx.int(0)]), |k| cx.scalars(k))?;
    let [diagonal] = diagonal[..] else {
        return Err(fault!("k must be one number"));
    };
    let offsets = compose::diagonals::offsets(cx, x)?;
    let is_kept = match cx.flag("upper", true)? {
        true => cx.greater_equal(offsets, diagonal)?,
        false => cx.less_equal(offsets, diagonal)?,
    };
    cx.select(is_kept, x, 0.0)
}
