//! Works out from their shapes how arrays divide into the calls of a signature.

use crate::Port;

/// Whether arrays are first taken for many samples, or for one call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Stacked,
    OneCall,
}

/// How one array divides into calls. It is read in parts along axis 0.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Layout {
    /// How many parts there are, or `None` for a scalar that every call shares.
    pub parts: Option<Parts>,
    /// The rows in a part. The last may have fewer.
    pub rows: usize,
    /// The shape that a call gets.
    pub shape: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Parts {
    pub count: usize,
    /// How many calls a part holds, if each part is a run of its own.
    pub run: Option<usize>,
}

impl Parts {
    pub const ONE: Self = Self::of(1);

    const fn of(count: usize) -> Self {
        Self { count, run: None }
    }

    pub fn calls(self) -> usize {
        self.count * self.run.unwrap_or(1)
    }
}

/// The ways in which an array could feed an input, the likeliest first.
pub(super) fn layouts(
    port: &Port,
    shape: &[usize],
    intent: Intent,
    has_state: bool,
) -> Vec<Layout> {
    let batched = |sample: &[usize]| [&[1], sample].concat();
    let Some((&rows, row)) = shape.split_first() else {
        let shared = |shape| Layout {
            parts: None,
            rows: 1,
            shape,
        };
        let shapes = [vec![], vec![1]]
            .into_iter()
            .filter(|shape| port.fits(shape));
        return shapes.map(shared).collect();
    };
    let mut all = Vec::new();
    let mut consider = |parts, rows, shape: Vec<usize>| {
        if port.fits(&shape) {
            all.push(Layout {
                parts: Some(parts),
                rows,
                shape,
            });
        }
    };
    // The only axis of an input is more often time than a batch.
    let is_sequence = port.shape.as_deref() == Some(&[None]);
    if rows > 0 && (intent == Intent::OneCall || is_sequence) {
        consider(Parts::ONE, rows, shape.to_vec());
    }
    if intent == Intent::OneCall {
        consider(Parts::ONE, rows, batched(shape));
    }
    consider(Parts::of(rows), 1, row.to_vec());
    let batch = port.shape.as_ref().and_then(|sizes| *sizes.first()?);
    let batch = batch.unwrap_or(1).max(1);
    consider(
        Parts::of(rows.div_ceil(batch)),
        batch,
        [&[batch], row].concat(),
    );
    if rows > 0 {
        consider(Parts::ONE, rows, batched(shape));
    }
    if let (true, Some((&calls, call))) = (has_state, row.split_first()) {
        let runs = Parts {
            count: rows,
            run: Some(calls),
        };
        consider(runs, 1, call.to_vec());
        consider(runs, 1, batched(call));
    }
    all
}

/// A layout for each input from its [`layouts`], such that all give the same calls.
pub(super) fn agreed(candidates: &[Vec<Layout>]) -> Option<(Parts, Vec<Layout>)> {
    let proposals = candidates
        .iter()
        .flatten()
        .filter_map(|layout| layout.parts);
    proposals.chain([Parts::ONE]).find_map(|parts| {
        let agrees = |layout: &&Layout| layout.parts.is_none_or(|own| own == parts);
        let chosen = candidates
            .iter()
            .map(|all| all.iter().find(agrees).cloned());
        Some((parts, chosen.collect::<Option<_>>()?))
    })
}

/// How to mend an array that has no layout, if its fault is a common one.
pub(super) fn advice(port: &Port, shape: &[usize], has_state: bool) -> Option<&'static str> {
    let works = |shape: Vec<usize>| !layouts(port, &shape, Intent::Stacked, has_state).is_empty();
    let turned = |turn: fn(&mut [usize], usize)| {
        let mut turned = shape.to_vec();
        turned
            .last_chunk_mut::<3>()
            .map(|image| turn(image, 1))
            .is_some()
            && works(turned)
    };
    let squeezed = shape.strip_suffix(&[1]).map(<[usize]>::to_vec);
    if turned(<[usize]>::rotate_left) {
        Some("its channels come first; move them last, as numpy.moveaxis(array, -3, -1)")
    } else if turned(<[usize]>::rotate_right) {
        Some("its channels come last; move them first, as numpy.moveaxis(array, -1, -3)")
    } else if works([shape, &[1]].concat()) {
        Some("add the channel axis, as array[..., None]")
    } else if squeezed.is_some_and(works) {
        Some("drop the last axis, as array[..., 0]")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ElementType;

    const ANY: usize = usize::MAX;

    fn port(sizes: &[usize]) -> Port {
        Port {
            name: "x".into(),
            element_type: ElementType::of::<f32>(),
            shape: Some(Vec::from_iter(
                sizes.iter().map(|&size| (size != ANY).then_some(size)),
            )),
            quantization: None,
        }
    }

    /// The number of calls, and the shape that the first input gets.
    fn calls(inputs: &[(&[usize], &[usize])], intent: Intent) -> Option<(usize, Vec<usize>)> {
        let all = inputs
            .iter()
            .map(|(declared, given)| layouts(&port(declared), given, intent, false));
        let (parts, layouts) = agreed(&Vec::from_iter(all))?;
        Some((parts.calls(), layouts[0].shape.clone()))
    }

    #[test]
    fn stacks_divide_with_or_without_a_batch_axis() {
        let stacked = |declared, given| calls(&[(declared, given)], Intent::Stacked);
        for declared in [&[1, 4, 3], &[ANY, 4, 3]] {
            assert_eq!(stacked(declared, &[9, 4, 3]), Some((9, vec![1, 4, 3])));
            assert_eq!(stacked(declared, &[9, 1, 4, 3]), Some((9, vec![1, 4, 3])));
            assert_eq!(stacked(declared, &[4, 3]), Some((1, vec![1, 4, 3])));
            assert_eq!(stacked(declared, &[0, 4, 3]), Some((0, vec![1, 4, 3])));
            assert_eq!(stacked(declared, &[9, 3, 4]), None);
        }
        assert_eq!(stacked(&[4, 3], &[9, 3]), Some((3, vec![4, 3])));
        assert_eq!(stacked(&[ANY], &[9, 160]), Some((9, vec![160])));
        assert_eq!(stacked(&[ANY], &[160]), Some((1, vec![160])));
        assert_eq!(stacked(&[], &[9]), Some((9, vec![])));
    }

    #[test]
    fn a_call_keeps_its_batch() {
        let one = |declared, given| calls(&[(declared, given)], Intent::OneCall);
        assert_eq!(one(&[ANY, 3], &[9, 3]), Some((1, vec![9, 3])));
        assert_eq!(one(&[ANY, 3], &[3]), Some((1, vec![1, 3])));
        assert_eq!(one(&[1, 3], &[9, 3]), Some((9, vec![1, 3])));
    }

    #[test]
    fn inputs_agree_on_the_number_of_calls() {
        let with =
            |declared, given| calls(&[(&[ANY, 3], &[9, 3]), (declared, given)], Intent::Stacked);
        assert_eq!(with(&[ANY], &[9]), Some((9, vec![1, 3])));
        assert_eq!(with(&[], &[]), Some((9, vec![1, 3])));
        assert_eq!(with(&[ANY, 2], &[8, 2]), None);
    }

    #[test]
    fn only_a_model_with_state_takes_runs() {
        for given in [&[5, 7, 3][..], &[5, 7, 1, 3]] {
            let of = |has_state| layouts(&port(&[1, 3]), given, Intent::Stacked, has_state);
            assert_eq!(
                of(true)[0].parts,
                Some(Parts {
                    count: 5,
                    run: Some(7)
                })
            );
            assert_eq!(of(false), []);
        }
    }
}
