//! Convolutions in any layout, with dilations of the input and of the filter.

use litesmith_compose::{Border, Channels, Complex, Sliding, convolution, transposed_convolution};

use super::layout::{padded, resized, reversed, signed_sizes, spacings};
use super::prelude::*;
use super::windows::pairs;

pub(super) const LOWERINGS: &[Lowering] = &[
    Lowering::single("convolution", |cx| convolve(cx, None)),
    Lowering::single("dynamic_conv", |cx| convolve(cx, Some(cx.operand(2)?)))
        .ignoring(&["padding"]),
];

/// XLA's general convolution. The channels decide the groups of features.
pub struct Convolution {
    /// The input's axes, in the order batch, space, channels.
    pub input: Vec<usize>,
    /// The filter's axes, in the order space, inputs, outputs.
    pub filter: Vec<usize>,
    /// The result's axes, in the order batch, space, channels.
    pub output: Vec<usize>,
    /// How far the window moves along each spatial axis.
    pub strides: Vec<usize>,
    /// How far apart the input's elements are put.
    pub spreads: Vec<usize>,
    /// How far apart the filter's elements are put.
    pub dilations: Vec<usize>,
    /// The padding before and after, which cuts elements off where it is negative.
    pub margins: Vec<(Dim, Dim)>,
    /// Into how many parts the batch falls, each with its own share of the outputs.
    pub batch_groups: usize,
}

fn convolve(cx: &Context, padding: Option<Value>) -> Result<Value> {
    let one = |name: &str| {
        cx.attribute_or(&format!("{name}_dimension"), 0_usize)
            .map(|axis| vec![axis])
    };
    let space = |part: &str| sizes(cx, &format!("{part}_spatial_dimensions"));
    let (filter_space, dtype) = (space("kernel")?, result_dtype(cx, 0)?);
    let count = filter_space.len();
    let described = Convolution {
        input: [one("input_batch")?, space("input")?, one("input_feature")?].concat(),
        filter: [
            filter_space.clone(),
            one("kernel_input_feature")?,
            one("kernel_output_feature")?,
        ]
        .concat(),
        output: [
            one("output_batch")?,
            space("output")?,
            one("output_feature")?,
        ]
        .concat(),
        strides: steps(cx, "window_strides", count)?,
        spreads: steps(cx, "lhs_dilation", count)?,
        dilations: steps(cx, "rhs_dilation", count)?,
        margins: match padding {
            Some(padding) => pairs(signed_sizes(cx, padding)?),
            None => pairs(each(cx, "padding", 2 * count, 0)?),
        },
        batch_groups: cx.attribute_or("batch_group_count", 1)?,
    };
    let flags = filter_space
        .into_iter()
        .zip(each(cx, "window_reversal", count, 0)?);
    let flipped: Vec<_> = flags
        .filter_map(|(axis, flag)| (flag != 0).then_some(axis))
        .collect();
    let (input, filter) = (
        cx.cast(cx.operand(0)?, dtype)?,
        reversed(cx, cx.cast(cx.operand(1)?, dtype)?, &flipped)?,
    );
    let (groups, channels) = (
        cx.attribute_or("feature_group_count", 1_usize)?,
        described.input[described.input.len() - 1],
    );
    let (given, taken) = (
        cx.dim(input, channels)?,
        cx.dim(filter, described.filter[count])? * groups,
    );
    ensure!(
        given == taken || groups == 1 && !given.differs_from(&taken),
        "{given} channels do not fit {groups} groups of {}",
        cx.ty(filter)
    );
    described.apply(cx, input, filter)
}

impl Convolution {
    /// Convolves two operands of one type.
    pub fn apply(&self, b: &Builder, input: Value, filter: Value) -> Result<Value> {
        let count = self.strides.len();
        let orders = [&self.input, &self.filter, &self.output].map(|axes| axes.len() == count + 2);
        let lists = [self.spreads.len(), self.dilations.len(), self.margins.len()];
        ensure!(
            orders == [true; 3] && lists == [count; 3],
            "its lists cover different numbers of axes"
        );
        other_axes(count + 2, &[&self.output])?;
        if b.dtype(input).is_complex() {
            let product = Complex::of(b, input)?
                .product(b, Complex::of(b, filter)?, &|x, y| self.apply(b, x, y))?;
            return product.join(b);
        }
        let (input, filter) = (
            b.transpose(input, &self.input)?,
            b.transpose(filter, &self.filter)?,
        );
        let share = |value, axis, group: usize| {
            let size = b.dim(value, axis)?.floor_div(self.batch_groups);
            b.slice(value, axis, &size * group, size)
        };
        ensure!(
            (1..=litesmith_tensor::limits::RESULTS).contains(&self.batch_groups),
            "it has {} groups",
            self.batch_groups
        );
        let group = |group| {
            self.channels_last(b, share(input, 0, group)?, share(filter, count + 1, group)?)
        };
        let groups: Vec<_> = (0..self.batch_groups).map(group).collect::<Result<_>>()?;
        placed(b, b.concatenate(&groups, count + 1)?, &self.output)
    }

    fn channels_last(&self, b: &Builder, input: Value, filter: Value) -> Result<Value> {
        let (count, zero) = (self.strides.len(), b.scalar(b.dtype(input), 0.0)?);
        let mut sliding = Sliding {
            strides: self.strides.clone(),
            dilations: self.dilations.clone(),
            border: Border::Valid,
            channels: Channels::Last,
        };
        if count == 0 {
            (sliding.strides, sliding.dilations) = (vec![1], vec![1]);
            return b.squeeze(
                convolution(
                    b,
                    b.expand_dims(input, &[1])?,
                    b.expand_dims(filter, &[0])?,
                    &sliding,
                )?,
                &[1],
            );
        }
        let is_spread = self.spreads.iter().any(|&spread| spread > 1);
        if is_spread
            && self.strides.iter().all(|&stride| stride == 1)
            && b.shape(input)[count + 1] == b.shape(filter)[count]
        {
            return self.transposed(
                b,
                input,
                filter,
                Sliding {
                    strides: self.spreads.clone(),
                    ..sliding
                },
            );
        }
        let between: Vec<_> = [0]
            .into_iter()
            .chain(self.spreads.iter().map(|&spread| spread as i64 - 1))
            .chain([0])
            .collect();
        let none = vec![0; count + 2];
        let (input, margins) = (
            padded(b, input, &spacings(&none, &between, &none), zero)?,
            around(self.margins.clone()),
        );
        if margins
            .iter()
            .any(|(before, after)| before.bounds().0 < 0 || after.bounds().0 < 0)
        {
            return convolution(b, resized(b, input, &margins, zero)?, filter, &sliding);
        }
        let (input, border) =
            sliding.bordered(b, input, &b.shape(filter)[..count], &margins, 0.0)?;
        convolution(b, input, filter, &Sliding { border, ..sliding })
    }

    /// With a spread input and no stride it is a transposed convolution, which skips the zeros.
    fn transposed(
        &self,
        b: &Builder,
        input: Value,
        filter: Value,
        mut sliding: Sliding,
    ) -> Result<Value> {
        let (count, image, taps) = (self.strides.len(), b.shape(input), b.shape(filter));
        let (mut whole, mut same, mut margins) = (image.to_vec(), image.to_vec(), Vec::new());
        let mut is_same = true;
        for (axis, (before, after)) in self.margins.iter().enumerate() {
            let (reach, spread) = ((&taps[axis] - 1) * self.dilations[axis], self.spreads[axis]);
            (whole[axis + 1], same[axis + 1]) = (
                (&image[axis + 1] - 1) * spread + &reach + 1,
                &image[axis + 1] * spread,
            );
            let (before, after) = (before - &reach, after - &reach);
            let cut = (reach + 1 - spread).maximum(&Dim::new(0)).floor_div(2);
            is_same &= before == -&cut && &whole[axis + 1] + &before + &after == same[axis + 1];
            margins.push((before, after));
        }
        let mut dims = if is_same { same } else { whole };
        dims[count + 1] = taps[count + 1].clone();
        sliding.border = if is_same { Border::Same } else { Border::Valid };
        let filter = b.swap_axes(
            reversed(b, filter, &Vec::from_iter(0..count))?,
            count,
            count + 1,
        )?;
        let result =
            transposed_convolution(b, input, filter, b.dims_value(&dims, &[input])?, &sliding)?;
        if is_same {
            Ok(result)
        } else {
            resized(b, result, &around(margins), b.scalar(b.dtype(input), 0.0)?)
        }
    }
}

/// Margins for the batch and the channels too.
fn around(space: Vec<(Dim, Dim)>) -> Vec<(Dim, Dim)> {
    let none = vec![(Dim::new(0), Dim::new(0))];
    [none.clone(), space, none].concat()
}
