//! Symbolic arithmetic against the same arithmetic on integers.

use proptest::prelude::*;

use super::*;

fn symbol(number: u32) -> Dim {
    Atom::Symbol(Symbol(number)).into()
}

/// An expression, and the value that plain arithmetic gives it.
fn expression(sizes: [i64; 2]) -> impl Strategy<Value = (Dim, i64)> {
    let leaf = prop_oneof![
        (-6..7_i64).prop_map(|k| (Dim::new(k), k)),
        (0..2_u32).prop_map(move |s| (symbol(s), sizes[s as usize])),
    ];
    leaf.prop_recursive(4, 16, 2, |inner| {
        (0..7, inner.clone(), inner).prop_map(|(operation, (a, x), (b, y))| match operation {
            0 => (a + b, x + y),
            1 => (a - b, x - y),
            2 => (a * b, x * y),
            3 => (a.minimum(&b), x.min(y)),
            4 => (a.maximum(&b), x.max(y)),
            5 if y != 0 => (a.floor_div(b), (x as f64 / y as f64).floor() as i64),
            _ => (a.ceil_div(y.abs() + 1), -(-x).div_euclid(y.abs() + 1)),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(4000))]

    #[test]
    fn simplifying_keeps_the_value(
        (sizes, (dim, value)) in [0..9_i64, 0..9].prop_flat_map(|s| (Just(s), expression(s)))
    ) {
        prop_assert_eq!(dim.evaluate(&|s| Some(sizes[s.0 as usize])), Some(value));
        let (low, high) = dim.bounds();
        prop_assert!((low..=high).contains(&value));
    }
}

#[test]
fn halving_twice_is_quartering() {
    assert_eq!(symbol(0).ceil_div(2).ceil_div(2), symbol(0).ceil_div(4));
}

#[test]
fn a_product_divides_by_its_factors() {
    let (batch, height) = (symbol(0), symbol(1) - 2);
    let count = &batch * &height * 12;
    assert_eq!(count.floor_div(&batch * 4), &height * 3);
    assert_eq!(count.floor_div(&batch * &height), 12);
}

#[test]
fn two_symbols_are_neither_equal_nor_different() {
    assert_ne!(symbol(0), symbol(1));
    assert!(!symbol(0).differs_from(&symbol(1)));
    assert!(symbol(0).differs_from(&(symbol(0) + 1)));
}

#[test]
fn a_product_of_many_sums_keeps_its_value_in_few_terms() {
    let count: Dim = (0..32).map(|number| symbol(number) + 2).product();
    assert!(count.terms().len() <= MOST_TERMS);
    assert_eq!(count.evaluate(&|_| Some(1)), Some(3_i64.pow(32)));
}
