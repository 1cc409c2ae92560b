//! The custom forms of operations, which are turned into the generic one.

use litesmith_tensor::DType;

use super::Parser;
use crate::{Attribute, Operation, Region, Result, Type};

/// The dialects whose custom forms are operands and settings, then attributes, then types.
const DIALECTS: &[&str] = &[
    "arith",
    "chlo",
    "func",
    "mhlo",
    "quant",
    "stablehlo",
    "tf",
    "tf_executor",
    "tfl",
];

/// What the generic form calls a setting. One that has no label goes by its position.
fn setting_name<'a>(operator: &str, label: &'a str) -> &'a str {
    match (operator, label) {
        ("broadcast_in_dim" | "dynamic_broadcast_in_dim", "dims") => "broadcast_dimensions",
        ("transpose", "dims") => "permutation",
        ("iota" | "dynamic_iota", "dim") => "iota_dimension",
        ("broadcast", "sizes") => "broadcast_sizes",
        ("compare", "0") => "comparison_direction",
        ("compare", "1") => "compare_type",
        ("cmpf" | "cmpi", "0") => "predicate",
        ("call", "0") => "callee",
        ("custom_call", "0") => "call_target_name",
        ("composite", "0") => "name",
        ("get_tuple_element", "0") => "index",
        ("rng_bit_generator", "algorithm") => "rng_algorithm",
        ("fft", "type") => "fft_type",
        ("fft", "length") => "fft_length",
        (_, "dims") => "dimensions",
        (_, "dim") => "dimension",
        (_, "sizes") => "slice_sizes",
        (_, "low") => "edge_padding_low",
        (_, "high") => "edge_padding_high",
        (_, "interior") => "interior_padding",
        (_, "precision") => "precision_config",
        (_, "config") => "einsum_config",
        (_, "stride") => "window_strides",
        (_, "pad") => "padding",
        (_, "lhs_dilate") => "lhs_dilation",
        (_, "rhs_dilate") => "rhs_dilation",
        (_, "reverse") => "window_reversal",
        (_, "frame") => "frame_name",
        _ => label,
    }
}

impl Parser<'_> {
    /// Parses what follows the name, and gives the types of the results, of which `count` are named.
    pub(super) fn custom(&mut self, operation: &mut Operation, count: usize) -> Result<Vec<Type>> {
        match &*operation.name {
            "module" => operation.name.insert_str(0, "builtin."),
            "func" | "call" | "return" => operation.name.insert_str(0, "func."),
            _ => {}
        }
        let name = operation.name.clone();
        let (dialect, operator) = name.split_once('.').unwrap_or_default();
        match (dialect, operator) {
            ("builtin", "module") => {
                if self.eat("@") {
                    self.name("the module's name")?;
                }
                self.attributed_body(operation, Vec::new()).map(|()| Vec::new())
            }
            ("func", "func") => self.function(operation).map(|()| Vec::new()),
            ("sdy", "mesh" | "sharding_constraint" | "reshard") => self.sharding(operation, count),
            _ if !DIALECTS.contains(&dialect) => Err(operation.error(format!(
                "the custom form of {name} is not known; check the spelling, or print the module with --mlir-print-op-generic"
            ))),
            (_, "return" | "yield" | "fetch" | "ControlTrigger") => {
                while self.sees("%") {
                    operation.operands.push(self.operand()?);
                    if !self.eat(",") {
                        break;
                    }
                }
                operation.attributes.extend(self.optional_dictionary()?);
                match self.eat(":") {
                    true => self.types(operation, 0),
                    false => Ok(vec![control(); count]),
                }
            }
            (_, "constant") => {
                operation.attributes.extend(self.optional_dictionary()?);
                let (value, ty) = self.typed_attribute()?;
                let plain = Type::Scalar(match value {
                    Attribute::Bool(_) => DType::Bool,
                    Attribute::Float(_) => DType::F64,
                    _ => DType::I64,
                });
                operation.set("value", value);
                Ok(vec![ty.unwrap_or(plain)])
            }
            ("tf_executor", "graph" | "island") => self.executor_region(operation),
            ("stablehlo" | "mhlo", "reduce") => self.reduction(operation, count),
            ("stablehlo" | "mhlo", "while") => self.repetition(operation),
            _ => {
                self.settings(operation, operator)?;
                self.properties(operation)?;
                operation.attributes.extend(self.optional_dictionary()?);
                self.expect(":")?;
                match dialect {
                    "tf_executor" => self.executor_types(operation, count),
                    _ => self.types(operation, count),
                }
            }
        }
    }

    /// Operands and settings in any order, up to the attributes or the types.
    fn settings(&mut self, operation: &mut Operation, operator: &str) -> Result<()> {
        let mut position = 0;
        loop {
            let start = self.mark();
            match self.peek() {
                None | Some(b':' | b'{' | b'<' | b'}') => return Ok(()),
                Some(b',' | b'(' | b')') => self.at += 1,
                Some(b'[' | b']')
                    if matches!(operator, "NextIteration.Sink" | "get_tuple_element") =>
                {
                    self.at += 1
                }
                Some(b'%') => operation.operands.push(self.operand()?),
                Some(b'[') if operator == "slice" => self.ranges(operation)?,
                _ => match self.word() {
                    Some("constant") if operator == "Enter" => {
                        operation.set("is_constant", Attribute::Bool(true))
                    }
                    Some(label) if self.eat("=") || operator == "Enter" => {
                        self.setting(operation, operator, label)?
                    }
                    _ => {
                        self.at = start;
                        // A custom call's target is no function of the module.
                        if operator == "custom_call" {
                            self.expect("@")?;
                        }
                        operation.set(
                            setting_name(operator, &position.to_string()),
                            self.bare_value()?,
                        );
                        position += 1;
                    }
                },
            }
        }
    }

    fn setting(&mut self, operation: &mut Operation, operator: &str, label: &str) -> Result<()> {
        if label == "dim_numbers" {
            operation.attributes.extend(self.convolution_axes()?);
            return Ok(());
        }
        let (start, value) = (self.mark(), self.bare_value()?);
        match (label, value) {
            ("window", Attribute::Dictionary(fields)) => {
                fields.iter().for_each(|(label, value)| {
                    operation.set(setting_name(operator, label), value.clone())
                });
            }
            ("batching_dims" | "contracting_dims", left) => {
                let kind = label.trim_end_matches("_dims");
                self.expect("x")?;
                operation.set(&format!("lhs_{kind}_dimensions"), left);
                operation.set(&format!("rhs_{kind}_dimensions"), self.bare_value()?);
            }
            ("format", format) => {
                let parts = format
                    .text()
                    .and_then(|format| format.strip_prefix('e')?.split_once('m'));
                let bits = parts.and_then(|(exponent, mantissa)| {
                    exponent.parse().ok().zip(mantissa.parse().ok())
                });
                let (exponent, mantissa) =
                    bits.ok_or_else(|| self.error_at(start, "expected a format such as e5m10"))?;
                operation.set("exponent_bits", Attribute::Int(exponent));
                operation.set("mantissa_bits", Attribute::Int(mantissa));
            }
            (_, value) => operation.set(setting_name(operator, label), value),
        }
        Ok(())
    }

    /// `[start:limit:stride, …]`.
    fn ranges(&mut self, operation: &mut Operation) -> Result<()> {
        self.expect("[")?;
        let ranges = self.list("]", |parser| {
            let start = parser.number()?;
            parser.expect(":")?;
            Ok([
                start,
                parser.number()?,
                if parser.eat(":") { parser.number()? } else { 1 },
            ])
        })?;
        for (part, name) in ["start_indices", "limit_indices", "strides"]
            .into_iter()
            .enumerate()
        {
            operation.set(
                name,
                Attribute::List(
                    ranges
                        .iter()
                        .map(|range| Attribute::Int(range[part]))
                        .collect(),
                ),
            );
        }
        Ok(())
    }

    fn type_list(&mut self) -> Result<Vec<Type>> {
        let mut types = vec![self.ty()?];
        while self.eat(",") {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    /// A function type, or a list whose last types are those of the results.
    fn types(&mut self, operation: &Operation, count: usize) -> Result<Vec<Type>> {
        if self.sees("(") {
            return self.signature(operation);
        }
        let mut types = self.type_list()?;
        if self.eat("->") || self.keyword("to") {
            return self.result_types();
        }
        let mut types = types.split_off(types.len().saturating_sub(count));
        if operation.name.starts_with("arith.cmp") {
            types = types
                .iter()
                .map(|ty| Type::tensor(ty.sizes(), Type::Scalar(DType::Bool)))
                .collect();
        }
        Ok(types)
    }

    /// The short form states only the type of the data, and attributes come last.
    fn executor_types(&mut self, operation: &mut Operation, count: usize) -> Result<Vec<Type>> {
        let types = if self.sees("(") {
            let [_, results] = self.function_type()?;
            results
        } else {
            let mut types = vec![self.type_list()?.remove(0); count.saturating_sub(1)];
            if let ("tf_executor.Merge", [_, chosen]) = (&*operation.name, &mut types[..]) {
                *chosen = Type::tensor(Some(Vec::new()), Type::Scalar(DType::I32));
            }
            types.extend((count > 0).then(control));
            types
        };
        operation.attributes.extend(self.optional_dictionary()?);
        Ok(types)
    }

    /// A graph or an island, whose results are what its region gives.
    fn executor_region(&mut self, operation: &mut Operation) -> Result<Vec<Type>> {
        if self.eat("(") {
            operation.operands = self.list(")", Self::operand)?;
        }
        let region = if self.keyword("wraps") {
            let mut inner = self.nested(|parser| parser.unnamed_operation(0))?;
            inner.origin = self.location()?;
            let end = Operation {
                name: "tf_executor.yield".into(),
                operands: inner.results.clone(),
                ..Operation::default()
            };
            Region {
                parameters: Vec::new(),
                operations: vec![inner, end],
            }
        } else {
            self.region(Vec::new(), false)?
        };
        operation.attributes.extend(self.optional_dictionary()?);
        let given = region
            .split(operation)
            .map(|(end, _)| &end.operands[..])
            .unwrap_or_default();
        let mut types: Vec<_> = given
            .iter()
            .map(|&value| self.module.ty(value).clone())
            .collect();
        types.retain(|ty| *ty != control());
        types.extend(operation.name.ends_with("island").then(control));
        operation.regions.push(region);
        Ok(types)
    }

    /// `(%x init: %zero), … applies stablehlo.add across dimensions = [1] : type`, or with a
    /// `reducer` after the type in place of `applies`.
    fn reduction(&mut self, operation: &mut Operation, count: usize) -> Result<Vec<Type>> {
        let mut initial = Vec::new();
        while self.eat("(") {
            operation.operands.push(self.operand()?);
            self.expect("init")?;
            self.expect(":")?;
            initial.push(self.operand()?);
            self.expect(")")?;
            self.eat(",");
        }
        operation.operands.extend(&initial);
        let applied = self
            .keyword("applies")
            .then(|| self.name("an operation"))
            .transpose()?;
        self.expect("across")?;
        self.settings(operation, "reduce")?;
        operation.attributes.extend(self.optional_dictionary()?);
        self.expect(":")?;
        let types = self.types(operation, count)?;
        let region = match (applied, &initial[..]) {
            (Some(name), &[initial]) => {
                let ty = self.module.ty(initial).clone();
                let [left, right, result] = [(); 3].map(|()| self.module.add_value(ty.clone()));
                let step = Operation {
                    name,
                    operands: vec![left, right],
                    results: vec![result],
                    place: operation.place,
                    ..Operation::default()
                };
                let end = Operation {
                    name: "stablehlo.return".into(),
                    operands: vec![result],
                    ..Operation::default()
                };
                Region {
                    parameters: vec![left, right],
                    operations: vec![step, end],
                }
            }
            _ => {
                self.expect("reducer")?;
                let mut sides = [Vec::new(), Vec::new()];
                while self.sees("(") {
                    for (before, side) in ["(", ","].into_iter().zip(&mut sides) {
                        self.expect(before)?;
                        side.push(self.parameter()?.0);
                    }
                    self.expect(")")?;
                }
                self.region(sides.concat(), false)?
            }
        };
        operation.regions.push(region);
        Ok(types)
    }

    /// `(%name = %initial, …) : types attributes {…} cond {…} do {…}`.
    fn repetition(&mut self, operation: &mut Operation) -> Result<Vec<Type>> {
        self.expect("(")?;
        let names = self.list(")", |parser| {
            let name = parser.value_name()?;
            parser.expect("=")?;
            operation.operands.push(parser.operand()?);
            Ok(name)
        })?;
        let types = if self.eat(":") {
            self.type_list()?
        } else {
            Vec::new()
        };
        if self.keyword("attributes") {
            operation.attributes.extend(self.dictionary()?);
        }
        for word in ["cond", "do"] {
            self.expect(word)?;
            let parameters = names
                .iter()
                .zip(&types)
                .map(|(&name, ty)| (name, self.module.add_value(ty.clone())));
            let parameters = parameters.collect();
            operation.regions.push(self.region(parameters, false)?);
        }
        Ok(types)
    }

    /// Shardy's account of devices, of which one runs everything.
    fn sharding(&mut self, operation: &mut Operation, count: usize) -> Result<Vec<Type>> {
        if self.eat("@") {
            self.name("the mesh's name")?;
            self.expect("=")?;
        } else {
            operation.operands.push(self.operand()?);
        }
        self.expect("<")?;
        self.skip_bracketed()?;
        self.optional_dictionary()?;
        if self.eat(":") {
            self.types(operation, count)
        } else {
            Ok(Vec::new())
        }
    }
}

fn control() -> Type {
    Type::other(Type::CONTROL)
}
