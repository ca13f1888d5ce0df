//! Every promotion, against NumPy's.

use anabranch_base::{Class, ElementType};

/// What `numpy.result_type` gives in NumPy 2.4.6, as a kind and a size in bytes. There is a row and a
/// column for each of `ElementType::ALL`, and then columns for `True`, `1`, `1.0` and `1j`.
const NUMPY: &str = "\
    b1  i1  i2  i4  i8  u1  u2  u4  u8  f2  f4  f8  c8  c16 b1  i8  f8  c16
    i1  i1  i2  i4  i8  i2  i4  i8  f8  f2  f4  f8  c8  c16 i1  i1  f8  c16
    i2  i2  i2  i4  i8  i2  i4  i8  f8  f4  f4  f8  c8  c16 i2  i2  f8  c16
    i4  i4  i4  i4  i8  i4  i4  i8  f8  f8  f8  f8  c16 c16 i4  i4  f8  c16
    i8  i8  i8  i8  i8  i8  i8  i8  f8  f8  f8  f8  c16 c16 i8  i8  f8  c16
    u1  i2  i2  i4  i8  u1  u2  u4  u8  f2  f4  f8  c8  c16 u1  u1  f8  c16
    u2  i4  i4  i4  i8  u2  u2  u4  u8  f4  f4  f8  c8  c16 u2  u2  f8  c16
    u4  i8  i8  i8  i8  u4  u4  u4  u8  f8  f8  f8  c16 c16 u4  u4  f8  c16
    u8  f8  f8  f8  f8  u8  u8  u8  u8  f8  f8  f8  c16 c16 u8  u8  f8  c16
    f2  f2  f4  f8  f8  f2  f4  f8  f8  f2  f4  f8  c8  c16 f2  f2  f2  c8
    f4  f4  f4  f8  f8  f4  f4  f8  f8  f4  f4  f8  c8  c16 f4  f4  f4  c8
    f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  c16 c16 f8  f8  f8  c16
    c8  c8  c8  c16 c16 c8  c8  c16 c16 c8  c8  c16 c8  c16 c8  c8  c8  c8
    c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16";

fn code(element: ElementType) -> String {
    format!("{}{}", &element.numpy_name()[..1], element.size())
}

#[test]
fn promotion_is_numpys() {
    assert_eq!(NUMPY.lines().count(), ElementType::ALL.len());
    for (element, row) in ElementType::ALL.into_iter().zip(NUMPY.lines()) {
        let strong = ElementType::ALL.map(|other| element.promote(other));
        let weak = [Class::Bool, Class::Integer, Class::Float, Class::Complex];
        let weak = weak.map(|class| element.promote_weak(class));
        let ours: Vec<_> = strong.into_iter().chain(weak).map(code).collect();
        assert_eq!(ours, Vec::from_iter(row.split_whitespace()), "{element}");
    }
}
