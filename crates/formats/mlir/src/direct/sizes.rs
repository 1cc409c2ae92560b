//! Reads the formulas that the printer gives for dynamic sizes, such as `floordiv(s0 + 1, 2) - 1`.

use litesmith_ir::{Builder, Dim, Result, Shape, Type, ensure, fault};
use litesmith_lower::source::{Declared, Input};
use litesmith_syntax::{Attribute, Operation};
use rustc_hash::FxHashMap;

use crate::interface::strings;
use crate::operators::completed;

/// The printer writes no longer formula, since a graph replaces an unwieldy one by a symbol.
const LONGEST: usize = 1500;

/// A size that most strides and blocks divide.
const SAMPLE: i64 = 5040;

#[derive(Default)]
pub(super) struct Sizes {
    /// By number. They are made in that order, so that terms keep theirs.
    symbols: Vec<Dim>,
    /// Those that the user has fixed. With any, more may follow from the operands than is noted.
    fixed: FxHashMap<usize, usize>,
}

impl Sizes {
    /// The types of a function's inputs, whose shapes the user may have narrowed.
    pub fn of_inputs(
        &mut self,
        b: &Builder,
        function: &Operation,
        declared: &[Declared],
        inputs: &[Input],
    ) -> Result<Vec<Type>> {
        let axes = declared.iter().zip(inputs).flat_map(|(ty, input)| {
            ty.shape
                .0
                .iter()
                .flatten()
                .zip(input.shape.0.iter().flatten())
        });
        let given = axes.filter_map(|(stated, given)| stated.is_none().then_some(given));
        for (symbol, size) in formulas(function, "")?
            .into_iter()
            .zip(given)
            .filter_map(|(symbol, size)| Some((symbol_number(&symbol)?, (*size)?)))
        {
            let earlier = self.fixed.insert(symbol, size);
            ensure!(
                earlier.is_none_or(|earlier| earlier == size),
                "two sizes that must be equal are given different values"
            );
        }
        let narrowed = |(ty, input): (&Declared, &Input)| {
            completed(
                b,
                &Declared {
                    shape: input.shape.clone(),
                    ..ty.clone()
                },
                None,
            )
        };
        let mut types: Vec<_> = declared.iter().zip(inputs).map(narrowed).collect();
        self.restore(b, function, "", declared, &mut types)?;
        Ok(types)
    }

    /// Gives the dynamic sizes of `types` what the attribute `litesmith.{prefix}sizes` notes of them.
    /// A note that an edit has made untrue gives way to what was inferred.
    pub fn restore(
        &mut self,
        b: &Builder,
        owner: &Operation,
        prefix: &str,
        declared: &[Declared],
        types: &mut [Type],
    ) -> Result<()> {
        let open = declared
            .iter()
            .flat_map(|ty| ty.shape.0.iter().flatten())
            .filter(|size| size.is_none())
            .count();
        let mut formulas = Some(formulas(owner, prefix)?)
            .filter(|all| all.len() == open)
            .into_iter()
            .flatten();
        let shapes = owner.attribute(&format!("litesmith.{prefix}shapes"));
        let size = |size: &Attribute| {
            i32::try_from(size.int()?)
                .ok()
                .filter(|&size| size >= 0)
                .map(Dim::from)
        };
        let mut shapes = shapes
            .and_then(|all| all.each(|shape| shape.each(size)))
            .into_iter()
            .flatten();
        for (declared, ty) in declared.iter().zip(types) {
            let Some(sizes) = &declared.shape.0 else {
                if let Some(shape) = shapes.next().filter(|_| !ty.ranked) {
                    ty.shape = shape.into();
                }
                continue;
            };
            let mut dims = ty.shape.to_vec();
            let dynamic = dims
                .iter_mut()
                .zip(sizes)
                .filter_map(|(dim, size)| size.is_none().then_some(dim));
            for (dim, formula) in dynamic.zip(formulas.by_ref()) {
                let noted = self
                    .parse(b, &formula)
                    .ok_or_else(|| fault!("{formula:?} is not a formula for a size"))?;
                let sampled =
                    |dim: &Dim| dim.evaluate(&|symbol| b.graph().carrier(symbol).map(|_| SAMPLE));
                let is_stale = sampled(dim)
                    .zip(sampled(&noted))
                    .is_some_and(|(inferred, noted)| inferred != noted);
                if !is_stale && (self.fixed.is_empty() || dim.fixed().is_none()) {
                    *dim = noted;
                }
            }
            ty.shape = Shape::from(dims);
        }
        Ok(())
    }

    pub fn offer_defaults(&self, b: &Builder, function: &Operation) -> Result<()> {
        let Some(Attribute::Dictionary(defaults)) = function.attribute("litesmith.default_sizes")
        else {
            return Ok(());
        };
        for (name, size) in defaults.iter() {
            let size = size
                .int()
                .and_then(|size| i32::try_from(size).ok()?.try_into().ok());
            let size = size.ok_or_else(|| fault!("litesmith.default_sizes must hold sizes"))?;
            if let Some(symbol) =
                symbol_number(name).and_then(|number| self.symbols.get(number)?.symbol())
            {
                b.graph_mut().offer_default_size(symbol, size);
            }
        }
        Ok(())
    }

    fn parse(&mut self, b: &Builder, formula: &str) -> Option<Dim> {
        let compact: String = formula.split_whitespace().collect();
        let mut rest = (compact.len() <= LONGEST).then_some(&*compact)?;
        self.sum(b, &mut rest)
            .filter(|dim| rest.is_empty() && dim.bounds().1 >= 0)
    }

    fn sum(&mut self, b: &Builder, rest: &mut &str) -> Option<Dim> {
        let mut sum = Dim::new(0);
        loop {
            let mut product = Dim::new(if eat(rest, '-') { -1 } else { 1 });
            loop {
                // Only a symbol that the user has fixed, or a function that has simplified, is a sum.
                product = product * self.factor(b, rest)?;
                if product.terms().len() > 48 {
                    return None;
                }
                if !eat(rest, '*') {
                    break;
                }
            }
            sum = sum + product;
            if !eat(rest, '+') && !rest.starts_with('-') {
                return Some(sum);
            }
        }
    }

    fn factor(&mut self, b: &Builder, rest: &mut &str) -> Option<Dim> {
        let word;
        (word, *rest) = rest.split_at(
            rest.find(|letter: char| !letter.is_ascii_alphanumeric())
                .unwrap_or(rest.len()),
        );
        if let Some(number) = symbol_number(word) {
            self.symbols
                .resize_with(self.symbols.len().max(number + 1), || b.fresh_dim());
            return Some(
                self.fixed
                    .get(&number)
                    .map_or_else(|| self.symbols[number].clone(), |&size| size.into()),
            );
        }
        if !eat(rest, '(') {
            return word.parse().ok().map(Dim::new);
        }
        let mut value = self.sum(b, rest)?;
        while eat(rest, ',') {
            let next = self.sum(b, rest)?;
            value = match word {
                "floordiv" => value.floor_div(next),
                "min" => value.minimum(&next),
                "max" => value.maximum(&next),
                "broadcast" => value.broadcast(&next)?,
                _ => return None,
            };
        }
        eat(rest, ')').then_some(value)
    }
}

fn formulas(owner: &Operation, prefix: &str) -> Result<Vec<String>> {
    strings(owner, &format!("litesmith.{prefix}sizes")).map_err(|error| fault!("{}", error.message))
}

/// The number of a symbol such as `s3`.
fn symbol_number(word: &str) -> Option<usize> {
    word.strip_prefix('s')?
        .parse()
        .ok()
        .filter(|&number| number < litesmith_tensor::limits::OPERATORS)
}

fn eat(rest: &mut &str, mark: char) -> bool {
    rest.strip_prefix(mark).map(|after| *rest = after).is_some()
}
