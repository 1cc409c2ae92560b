//! Which axes a resize changes, and to which sizes.

use crate::lower::prelude::*;

/// What becomes of one axis.
pub(super) struct Stretch {
    pub axis: usize,
    pub from: Dim,
    pub to: Dim,
    /// A float32 scalar.
    pub scale: Value,
    /// Whether the scale is the ratio of the sizes.
    pub is_exact: bool,
    /// Where the region starts and ends, as shares of the axis.
    pub region: Option<[Value; 2]>,
}

/// The elements of a vector. Those that are constant stay so, even if it was joined with others.
fn elements(cx: &Context, vector: Value) -> Result<Vec<Value>> {
    let joined = cx
        .graph()
        .producer(vector)
        .filter(|&node| cx.graph().op(node).is::<ops::Concatenation>());
    let parts = joined.map_or(vec![vector], |node| cx.graph().operands(node).to_vec());
    let mut elements = Vec::new();
    for part in parts {
        let count = cx
            .shape(part)
            .count()
            .size()
            .filter(|&count| count <= 2 * limits::RANK);
        for position in
            0..count.ok_or_else(|| fault!("{} must have a number for each axis", cx.ty(vector)))?
        {
            elements.push(cx.cast(cx.at(part, 0, position)?, DType::F32)?);
        }
    }
    Ok(elements)
}

/// `size * scale + offset`, rounded down, and whether nothing was rounded.
fn scaled(cx: &Context, x: Value, size: &Dim, scale: Value, offset: f64) -> Result<(Dim, bool)> {
    const PARTS: f64 = 1024.0;
    let constant = cx.graph().uniform(scale);
    ensure!(
        constant.is_none_or(|scale| scale > 0.0 && scale < 1e6),
        "a scale must be a positive number below a million"
    );
    if let Some(parts) = constant
        .map(|scale| scale * PARTS)
        .filter(|parts| parts.fract() == 0.0)
    {
        let whole = (size * parts as i64 + (offset * PARTS) as i64).floor_div(PARTS as i64);
        return Ok((whole.clone(), whole * PARTS as i64 == size * parts as i64));
    }
    let real = cx.mul(cx.dim_as(DType::F32, size, &[x])?, scale)?;
    let [whole] = cx.sizes(cx.cast(cx.add(real, offset)?, DType::I32)?)?;
    let is_exact = cx
        .graph()
        .uniform(real)
        .is_some_and(|real| real.fract() == 0.0);
    Ok((whole, is_exact))
}

/// The axes that change. The node's region counts only if it `crops`.
pub(super) fn stretches(cx: &Context, x: Value, crops: bool) -> Result<Vec<Stretch>> {
    let filled = |position| {
        Ok::<_, litesmith_ir::Fault>(
            cx.given(position)?
                .filter(|&list| cx.shape(list).count() != 0),
        )
    };
    let stated = cx
        .optional::<Vec<f32>>("scales")?
        .map(|scales| cx.constant(litesmith_tensor::Tensor::vector(scales)));
    let [region, scales, sizes] = match cx.version() {
        ..11 => [None, filled(1)?.or(stated), None],
        _ => [filled(1)?, filled(2)?, filled(3)?],
    };
    let shape = cx.shape(x);
    let axes = cx
        .listed_axes("axes", 4, shape.len())?
        .unwrap_or_else(|| (0..shape.len()).collect());
    let sizes = sizes.map(|sizes| cx.sizes_in(sizes)).transpose()?;
    let real = |dim: &Dim| cx.dim_as(DType::F32, dim, &[x]);
    let mut scales = match (&sizes, scales) {
        (Some(sizes), None) => Result::from_iter(
            sizes
                .iter()
                .zip(&axes)
                .map(|(size, &axis)| cx.div(real(size)?, real(&shape[axis])?)),
        )?,
        (None, Some(scales)) => elements(cx, scales)?,
        _ => return Err(fault!("it needs either scales or sizes")),
    };
    ensure!(
        sizes.as_ref().map_or(scales.len(), Vec::len) == axes.len() && !axes.is_empty(),
        "it needs a scale or size for each of {} axes",
        axes.len()
    );
    let policies = [
        ("stretch", None),
        ("not_larger", Some(false)),
        ("not_smaller", Some(true)),
    ];
    let covers = cx
        .choice("keep_aspect_ratio_policy", &policies)?
        .filter(|_| sizes.is_some());
    if let Some(covers) = covers {
        let all = cx.pack(&scales, 0)?;
        scales.fill(if covers {
            cx.reduce_max(all, &[0], false)?
        } else {
            cx.reduce_min(all, &[0], false)?
        });
    }
    let region = region
        .filter(|_| crops)
        .map(|region| elements(cx, region))
        .transpose()?;
    ensure!(
        region
            .as_ref()
            .is_none_or(|region| region.len() == 2 * axes.len()),
        "the region needs a start and an end for each axis"
    );

    let mut stretches = Vec::new();
    for (place, (&axis, scale)) in axes.iter().zip(scales).enumerate() {
        let from = shape[axis].clone();
        let (to, is_exact) = match (&sizes, covers) {
            (Some(sizes), None) => (sizes[place].clone(), true),
            (Some(_), Some(_)) => scaled(cx, x, &from, scale, 0.5)?,
            (None, _) => scaled(cx, x, &from, scale, 0.0)?,
        };
        let region = region
            .as_ref()
            .map(|region| [region[place], region[place + axes.len()]]);
        let region =
            region.filter(|ends| ends.map(|end| cx.graph().uniform(end)) != [Some(0.0), Some(1.0)]);
        if from != to || !is_exact || region.is_some() {
            stretches.push(Stretch {
                axis,
                from,
                to,
                scale,
                is_exact,
                region,
            });
        }
    }
    Ok(stretches)
}
