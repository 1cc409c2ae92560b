//! Reads the subgraphs that an operator runs as its regions.
//!
//! LiteRT gives a subgraph's inputs the shapes of the operator's, whatever the file declares.

use litesmith_ir::ops::Control;
use litesmith_ir::{Dim, Op, Region, Type, Value};

use super::{Result, Scope};

/// The sizes that are fixed, if even the rank is.
type Sizes = Option<Vec<Option<usize>>>;

fn sizes(ty: &Type) -> Sizes {
    ty.ranked.then(|| ty.shape.iter().map(Dim::size).collect())
}

/// What two shapes have in common.
fn shared(a: Sizes, b: Sizes) -> Sizes {
    let (a, b) = a.zip(b).filter(|(a, b)| a.len() == b.len())?;
    Some(
        a.into_iter()
            .zip(b)
            .map(|(a, b)| a.filter(|_| a == b))
            .collect(),
    )
}

impl Scope<'_, '_, '_> {
    /// An operator's regions, and the types of its results where those follow from them.
    pub(super) fn regions(
        &mut self,
        op: &Op,
        operands: &[Value],
        subgraphs: &[usize],
    ) -> Result<(Vec<Region>, Option<Vec<Type>>)> {
        let arguments = match (op, subgraphs) {
            (Op::Control(Control::While(_)), &[condition, body]) => {
                return self.looped(operands, condition, body);
            }
            (Op::Control(Control::If(_)), _) => Some(self.sizes_of(&operands[1..])),
            (Op::Control(Control::Composite(_)), _) => Some(self.sizes_of(operands)),
            _ => None,
        };
        let regions = subgraphs
            .iter()
            .map(|&number| self.region(number, arguments.as_deref()));
        let regions: Vec<_> = regions.collect::<Result<_>>()?;
        let results = arguments
            .and(regions.first().zip(regions.last()))
            .map(|(&first, &last)| {
                let both = self.yielded(first).into_iter().zip(self.yielded(last));
                self.results(first, both.map(|(a, b)| shared(a, b)).collect())
            });
        Ok((regions, results))
    }

    /// Reads a loop's body with ever less known of its parameters, until it gives what it takes.
    fn looped(
        &mut self,
        operands: &[Value],
        condition: usize,
        body: usize,
    ) -> Result<(Vec<Region>, Option<Vec<Type>>)> {
        let subgraph = &self.reader.file.subgraphs[body];
        let mut carried = self.sizes_of(operands);
        for (sizes, &input) in carried.iter_mut().zip(&subgraph.inputs) {
            let declared = sizes
                .iter_mut()
                .flatten()
                .zip(&subgraph.tensors[input].signature);
            declared
                .filter(|(_, size)| **size < 0)
                .for_each(|(size, _)| *size = None);
        }
        loop {
            let region = self.region(body, Some(&carried))?;
            let next = carried.iter().cloned().zip(self.yielded(region));
            let next: Vec<_> = next.map(|(a, b)| shared(a, b)).collect();
            if next == carried || next.len() != carried.len() {
                let regions = vec![self.region(condition, Some(&carried))?, region];
                return Ok((regions, Some(self.results(region, next))));
            }
            self.builder.graph_mut().erase_region(region);
            carried = next;
        }
    }

    fn sizes_of(&self, values: &[Value]) -> Vec<Sizes> {
        values
            .iter()
            .map(|&value| sizes(&self.builder.ty(value)))
            .collect()
    }

    fn yielded(&self, region: Region) -> Vec<Sizes> {
        self.sizes_of(self.builder.graph().yields(region))
    }

    /// The types that a region gives, with these sizes and otherwise new symbols.
    fn results(&self, region: Region, sizes: Vec<Sizes>) -> Vec<Type> {
        let yields = self.builder.graph().yields(region).to_vec();
        let dim = |size: Option<usize>| size.map_or_else(|| self.builder.fresh_dim(), Dim::from);
        let types = yields
            .into_iter()
            .zip(sizes)
            .map(|(value, sizes)| match sizes {
                Some(sizes) => self
                    .builder
                    .ty(value)
                    .with_shape(Vec::from_iter(sizes.into_iter().map(dim))),
                None => Type::unranked(self.builder.dtype(value)),
            });
        types.collect()
    }

    /// A subgraph as a region, whose parameters have these sizes or else those declared.
    fn region(&mut self, number: usize, arguments: Option<&[Sizes]>) -> Result<Region> {
        let (builder, mut region) = (self.builder, None);
        self.reader.within(builder, number, |scope| {
            let inputs = scope.subgraph.inputs.iter();
            let parameters: Vec<_> = match arguments {
                Some(arguments) => {
                    let sized = |(&input, sizes): (_, &Sizes)| scope.sized(input, sizes.clone());
                    inputs.zip(arguments).map(sized).collect::<Result<_>>()?
                }
                None => inputs
                    .map(|&input| scope.declared(input))
                    .collect::<Result<_>>()?,
            };
            region = Some(builder.region(&parameters, |inputs| scope.body(inputs))?);
            Ok(Vec::new())
        })?;
        Ok(region.expect("reading succeeded"))
    }
}
