//! Reductions over sliding windows: pools, running totals, and any other.

use litesmith_compose::segments::{Combination, scatter};
use litesmith_compose::{
    Border, Channels, Pooling, Scan, Sliding, move_axis, padded_pool, windows,
};

use super::formula::Monoid;
use super::layout::{padded, resized, signed_sizes, spacings};
use super::prelude::*;
use super::reduction::{fold, halves, reduce};

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::multiple("reduce_window", |cx| {
        let (inputs, initial) = halves(cx, &own_operands(cx)?)?;
        Windows::stated(cx, cx.rank(inputs[0]))?.reduce(cx, regions::<1>(cx)?[0], &inputs, &initial)
    }),
    Lowering::single("select_and_scatter", select_and_scatter),
];

/// Each list has an element for each axis.
struct Windows {
    sizes: Vec<Dim>,
    strides: Vec<usize>,
    /// How far apart the input's elements are put.
    spreads: Vec<usize>,
    dilations: Vec<usize>,
    margins: Vec<(Dim, Dim)>,
}

pub(super) fn pairs(margins: Vec<impl Into<Dim>>) -> Vec<(Dim, Dim)> {
    let margins: Vec<Dim> = margins.into_iter().map(Into::into).collect();
    margins
        .as_chunks()
        .0
        .iter()
        .map(|[before, after]| (before.clone(), after.clone()))
        .collect()
}

/// The custom call whose last five operands describe the windows.
pub(super) fn dynamic(cx: &Context) -> Result<Vec<Value>> {
    let (operands, called) = (
        cx.all_operands()?,
        cx.attribute::<Vec<FunctionId>>("called_computations")?,
    );
    let (Some((operands, &[sizes, strides, spreads, dilations, margins])), &[region]) =
        (operands.split_last_chunk(), &called[..])
    else {
        return Err(fault!(
            "it needs a description of its windows, and one function"
        ));
    };
    let (inputs, initial) = halves(cx, operands)?;
    let fixed = |list| {
        positive(
            cx.constant_ints(list, "strides and dilations")?,
            "strides and dilations",
        )
    };
    let windows = Windows {
        sizes: cx.sizes_in(sizes)?,
        strides: fixed(strides)?,
        spreads: fixed(spreads)?,
        dilations: fixed(dilations)?,
        margins: pairs(signed_sizes(cx, margins)?),
    };
    let lengths = [
        windows.sizes.len(),
        windows.strides.len(),
        windows.spreads.len(),
        windows.dilations.len(),
        windows.margins.len(),
    ];
    ensure!(
        lengths == [cx.rank(inputs[0]); 5],
        "the windows do not fit {}",
        cx.ty(inputs[0])
    );
    windows.reduce(cx, region, &inputs, &initial)
}

impl Windows {
    fn stated(cx: &Context, rank: usize) -> Result<Self> {
        Ok(Self {
            sizes: steps(cx, "window_dimensions", rank)?
                .into_iter()
                .map(Dim::from)
                .collect(),
            strides: steps(cx, "window_strides", rank)?,
            spreads: steps(cx, "base_dilations", rank)?,
            dilations: steps(cx, "window_dilations", rank)?,
            margins: pairs(each(cx, "padding", 2 * rank, 0)?),
        })
    }

    /// Whether the result has an axis just as the input does.
    fn passes(&self, axis: usize) -> bool {
        let (before, after) = &self.margins[axis];
        self.sizes[axis] == 1
            && self.strides[axis] == 1
            && self.spreads[axis] == 1
            && *before == 0
            && *after == 0
    }

    fn reduce(
        &self,
        cx: &Context,
        region: FunctionId,
        inputs: &[Value],
        initial: &[Value],
    ) -> Result<Vec<Value>> {
        let monoid = Monoid::of(cx, region, cx.dtype(inputs[0]))
            .filter(|monoid| monoid.is_neutral(cx, initial[0]));
        if let Some(monoid) = monoid.filter(|_| self.spreads.iter().all(|&spread| spread == 1))
            && let Some(result) = self
                .running(cx, monoid, inputs[0])
                .or_else(|| self.pooled(cx, monoid, inputs[0]))
        {
            return Ok(vec![result?]);
        }
        let unfolded = inputs
            .iter()
            .zip(initial)
            .map(|(&input, &filler)| self.unfolded(cx, input, filler));
        reduce(
            cx,
            region,
            &unfolded.collect::<Result<Vec<_>>>()?,
            initial,
            &[self.sizes.len()],
        )
    }

    /// The elements of each window, along a further last axis.
    fn unfolded(&self, b: &Builder, input: Value, filler: Value) -> Result<Value> {
        let (rank, none) = (b.rank(input), vec![0; self.sizes.len()]);
        let between: Vec<_> = self
            .spreads
            .iter()
            .map(|&spread| spread as i64 - 1)
            .collect();
        let input = resized(
            b,
            padded(b, input, &spacings(&none, &between, &none), filler)?,
            &self.margins,
            filler,
        )?;
        let (strides, dilations) = (self.strides.clone(), self.dilations.clone());
        let sliding = Sliding {
            strides,
            dilations,
            border: Border::Valid,
            channels: Channels::Last,
        };
        let all = windows(
            b,
            b.expand_dims(input, &[0, rank + 1])?,
            &self.sizes,
            &sliding,
            0.0,
        )?;
        b.squeeze(all, &[0, rank + 2])
    }

    /// Windows that each reach back, or on, to the end of one axis.
    fn running(&self, b: &Builder, monoid: Monoid, input: Value) -> Option<Result<Value>> {
        let [axis] = Vec::from_iter((0..self.sizes.len()).filter(|&axis| !self.passes(axis)))[..]
        else {
            return None;
        };
        let (reach, none) = (&self.sizes[axis] - 1, Dim::new(0));
        let reverse = self.margins[axis] == (none.clone(), reach.clone());
        let covers = b.shape(input)[axis].is_at_most(&self.sizes[axis])
            && (reverse || self.margins[axis] == (reach, none));
        let (exclusive, neutral) = (false, monoid.neutral(b.dtype(input)));
        (covers && self.strides[axis] == 1 && self.dilations[axis] == 1).then(|| match monoid {
            Monoid::Sum => b.op(
                ops::Cumsum { exclusive, reverse },
                [input, b.int(axis as i64)],
            ),
            _ => Scan {
                combine: &|x, y| monoid.combine(b, x, y),
                neutral,
                exclusive,
                reverse,
            }
            .apply(b, input, axis),
        })
    }

    /// One of LiteRT's pools, with an axis that passes as the batch and another as the channels.
    fn pooled(&self, b: &Builder, monoid: Monoid, input: Value) -> Option<Result<Value>> {
        let sizes: Vec<_> = self.sizes.iter().map(Dim::size).collect::<Option<_>>()?;
        let grows = self
            .margins
            .iter()
            .all(|(before, after)| before.bounds().0 >= 0 && after.bounds().0 >= 0);
        // A window that holds only padding would give the lowest finite number.
        let touches = self
            .margins
            .iter()
            .zip(&self.sizes)
            .all(|((before, after), size)| {
                (before + 1).is_at_most(size) && (after + 1).is_at_most(size)
            });
        let rank = sizes.len();
        let batch = (rank > 1 && self.passes(0)).then_some(0);
        let channels = [rank.saturating_sub(1), 1]
            .into_iter()
            .find(|&axis| rank > 2 && self.passes(axis));
        let space: Vec<_> = (0..rank)
            .filter(|&axis| ![batch, channels].contains(&Some(axis)))
            .collect();
        if b.dtype(input) != DType::F32
            || monoid == Monoid::Product
            || !grows
            || !touches
            || space.is_empty()
        {
            return None;
        }
        let spatial = |list: &[usize]| Vec::from_iter(space.iter().map(|&axis| list[axis]));
        let (window, none) = (spatial(&sizes), [(Dim::new(0), Dim::new(0))]);
        let sliding = Sliding {
            strides: spatial(&self.strides),
            dilations: spatial(&self.dilations),
            border: Border::Valid,
            channels: Channels::Last,
        };
        let margins: Vec<_> = space
            .iter()
            .map(|&axis| self.margins[axis].clone())
            .collect();
        let margins = [&none[..], &margins, &none].concat();
        let added: Vec<_> = [(batch, 0), (channels, space.len() + 1)]
            .into_iter()
            .filter_map(|(own, axis)| own.is_none().then_some(axis))
            .collect();
        let pool = || {
            let image = b.expand_dims(
                move_axis(b, input, channels.unwrap_or(rank - 1), rank - 1)?,
                &added,
            )?;
            let pooled = match monoid {
                Monoid::Maximum => {
                    padded_pool(b, image, Pooling::Maximum, &window, &sliding, &margins)?
                }
                Monoid::Minimum => b.neg(padded_pool(
                    b,
                    b.neg(image)?,
                    Pooling::Maximum,
                    &window,
                    &sliding,
                    &margins,
                )?)?,
                _ => {
                    let mean = litesmith_compose::pool(
                        b,
                        b.pad(image, &margins)?,
                        Pooling::Average,
                        &window,
                        &sliding,
                    )?;
                    b.mul(
                        mean,
                        window.iter().map(|&size| size as f64).product::<f64>(),
                    )?
                }
            };
            move_axis(
                b,
                b.squeeze(pooled, &added)?,
                rank - 1,
                channels.unwrap_or(rank - 1),
            )
        };
        Some(pool())
    }
}

/// Each window picks one of its elements, whose place receives the window's source.
fn select_and_scatter(cx: &Context) -> Result<Value> {
    let (&[input, source, initial], [select, combine]) = (&own_operands(cx)?[..], regions(cx)?)
    else {
        return Err(fault!("it takes 3 operands"));
    };
    let combination = match Monoid::of(cx, combine, cx.dtype(source)) {
        Some(Monoid::Sum) => Combination::Sum,
        Some(Monoid::Product) => Combination::Product,
        Some(Monoid::Maximum) => Combination::Maximum,
        Some(Monoid::Minimum) => Combination::Minimum,
        _ => {
            return Err(fault!(
                "it can scatter only by a sum, a product, a maximum or a minimum"
            ));
        }
    };
    let (shape, windows, nowhere) = (
        cx.shape(input),
        Windows::stated(cx, cx.rank(input))?,
        cx.int(-1),
    );
    let places = cx.reshape(cx.iota(&shape.count(), &[input])?, &shape)?;
    let list = |value, filler| move_axis(cx, windows.unfolded(cx, value, filler)?, shape.len(), 0);
    let lists = vec![
        list(input, cx.scalar(cx.dtype(input), 0.0)?)?,
        list(places, nowhere)?,
    ];
    let first = vec![cx.at(lists[0], 0, 0)?, cx.at(lists[1], 0, 0)?];
    let chosen = fold(cx, first, lists, &|both| {
        let wins = cx.and(
            cx.greater_equal(both[1], 0.0)?,
            decide(cx, select, &[both[0], both[2]])?,
        )?;
        let stays = cx.or(wins, cx.less(both[3], 0.0)?)?;
        Ok(vec![
            cx.select(stays, both[0], both[2])?,
            cx.select(stays, both[1], both[3])?,
        ])
    })?;
    let start = cx.broadcast_to(initial, &[shape.count()], &[input])?;
    cx.reshape(
        scatter(
            cx,
            start,
            cx.append_axes(chosen[1], 1)?,
            source,
            Some(combination),
        )?,
        &shape,
    )
}
