//! What a node does not say of its operator: the names and types of its results, and its defaults.
//!
//! A SavedModel defines the operators that it uses. For frozen graphs, `list_operators.py` lists TensorFlow's
//! own in `operators.txt`: the name, with `!` if it is stateful and `+` if the stock Flex delegate
//! has it, and then each result as `[name:]type[*count]`. A type is `DT_X`, `attribute`,
//! `attribute=DT_DEFAULT` or `[attribute]`.

use std::sync::LazyLock;

use litesmith_lower::source::Attribute;
use litesmith_tensor::{Bytes, DType, limits};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::proto::{ArgDef, AttrDef, AttrEntry, AttrValue, Named, NodeDef, OpDef, decode};
use crate::{Flaw, tensor};

/// Each line of the list, by its operator.
static LISTED: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| {
    let lines = include_str!("operators.txt").lines();
    let named = lines.filter_map(|line| Some((line.split([' ', '!', '+']).next()?, line)));
    named.collect()
});

/// The operators that a file defines, and TensorFlow's own.
#[derive(Clone, Default)]
pub(crate) struct Definitions(FxHashMap<String, Bytes>);

impl Definitions {
    pub(crate) fn decode(encoded: &[Bytes]) -> Result<Self, Flaw> {
        let named =
            |definition: &Bytes| Ok((decode::<Named>(definition)?.name, definition.clone()));
        encoded
            .iter()
            .map(named)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Whether the Flex delegate that is built for phones has the operator.
    pub(crate) fn is_in_stock_delegate(operator: &str) -> bool {
        LISTED.get(operator).is_some_and(|line| line.contains('+'))
    }

    pub(crate) fn find(&self, operator: &str) -> Option<OpDef> {
        let own = self.0.get(operator).and_then(|own| decode(own).ok());
        own.or_else(|| LISTED.get(operator).copied().map(parse))
    }

    /// The position of the first of a node's results that `name` stands for.
    pub(crate) fn position(&self, node: &NodeDef, name: &str) -> Option<usize> {
        let has_one_name = LISTED.get(&*node.op).map(|line| !line.contains(':'));
        let definition = (has_one_name != Some(true)).then(|| self.find(&node.op));
        let Some(definition) = definition.flatten() else {
            return Some(0);
        };
        let results = &definition.output_arg;
        let earlier = &results[..results.iter().position(|result| result.name == name)?];
        let count = |result| definition.types_of(result, node).len();
        Some(earlier.iter().map(count).sum())
    }
}

/// The attributes that state the types and the number of an operator's results, for a format that
/// states those in its own way.
pub fn result_attributes(operator: &str, results: &[DType]) -> Vec<(String, Attribute)> {
    let declared = LISTED
        .get(operator)
        .copied()
        .map(parse)
        .unwrap_or_default()
        .output_arg;
    let is_list =
        |result: &ArgDef| !result.number_attr.is_empty() || !result.type_list_attr.is_empty();
    let lists = declared.iter().filter(|result| is_list(result)).count();
    let each = (results.len() + lists).saturating_sub(declared.len()) / lists.max(1);
    let (mut attributes, mut rest) = (Vec::new(), results);
    for result in &declared {
        let Some((own, later)) = rest.split_at_checked(if is_list(result) { each } else { 1 })
        else {
            break;
        };
        attributes.extend(
            own.first()
                .map(|&dtype| (result.type_attr.clone(), Attribute::Type(dtype))),
        );
        attributes.push((result.number_attr.clone(), Attribute::Int(own.len() as i64)));
        attributes.push((
            result.type_list_attr.clone(),
            Attribute::List(own.iter().copied().map(Attribute::Type).collect()),
        ));
        rest = later;
    }
    attributes.retain(|(name, _)| !name.is_empty());
    attributes
}

fn parse(line: &str) -> OpDef {
    let mut words = line.split(' ');
    let mut definition = OpDef {
        is_stateful: words.next().is_some_and(|name| name.contains('!')),
        ..OpDef::default()
    };
    let number = |name| tensor::type_number(name).map(|number| number as i32);
    for word in words {
        let (name, word) = word.split_once(':').unwrap_or(("", word));
        let (word, count) = word.split_once('*').unwrap_or((word, ""));
        let (word, default) = word.split_once('=').unwrap_or((word, ""));
        let mut result = ArgDef {
            name: name.into(),
            number_attr: count.into(),
            ..ArgDef::default()
        };
        match (number(word), word.starts_with('[')) {
            (Some(number), _) => result.r#type = number,
            (None, true) => result.type_list_attr = word.trim_matches(['[', ']']).into(),
            (None, false) => result.type_attr = word.into(),
        }
        definition.output_arg.push(result);
        definition.attr.extend(number(default).map(|number| {
            let value = AttrValue {
                r#type: Some(number),
                ..AttrValue::default()
            };
            AttrDef {
                name: word.into(),
                default_value: Some(value.encode_to_vec().into()),
            }
        }));
    }
    definition
}

impl OpDef {
    /// Gives a node the default of each attribute that it lacks.
    pub(crate) fn complete(&self, node: &mut NodeDef) {
        for AttrDef {
            name,
            default_value,
        } in &self.attr
        {
            if let Some(value) = default_value.clone()
                && !node.attr.iter().any(|entry| entry.key == *name)
            {
                let key = name.clone().into();
                node.attr.push(AttrEntry { key, value });
            }
        }
    }

    /// TensorFlow's number for the type of each of a node's results, or 0 where that is missing.
    pub(crate) fn result_types(&self, node: &NodeDef) -> Vec<i32> {
        let types = |result| self.types_of(result, node);
        let all = self.output_arg.iter().flat_map(types);
        all.take(limits::RESULTS).collect()
    }

    fn types_of(&self, result: &ArgDef, node: &NodeDef) -> Vec<i32> {
        let attribute = |name: &str| {
            let declared = self.attr.iter().find(|declared| declared.name == name);
            let default = || decode(declared?.default_value.as_ref()?).ok();
            node.attribute(name).or_else(default).unwrap_or_default()
        };
        if !result.type_list_attr.is_empty() {
            let list = attribute(&result.type_list_attr).list;
            return list.unwrap_or_default().r#type;
        }
        let count = match &*result.number_attr {
            "" => 1,
            name => attribute(name).i.unwrap_or(0),
        };
        let number = attribute(&result.type_attr).r#type.unwrap_or(result.r#type);
        vec![number; count.clamp(0, limits::RESULTS as i64) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::to_binary;

    fn node(text: &str) -> NodeDef {
        decode(&to_binary::<NodeDef>(text.as_bytes()).unwrap().into()).unwrap()
    }

    #[test]
    fn a_result_comes_after_the_lists_before_it() {
        let node = node("op: 'SparseSplit' attr { key: 'num_split' value { i: 3 } }");
        let position = |name| Definitions::default().position(&node, name);
        assert_eq!(position("output_values"), Some(3));
        assert_eq!(position("output_shape"), Some(6));
        assert_eq!(position("other"), None);
    }

    #[test]
    fn types_come_from_attributes_or_their_defaults() {
        let node = node("op: 'Unique' attr { key: 'T' value { type: DT_STRING } }");
        let definition = Definitions::default().find(&node.op).unwrap();
        assert_eq!(definition.result_types(&node), [7, 3]);
    }
}
