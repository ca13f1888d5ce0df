//! The element-wise operations, and the types that each takes.

use anabranch_base::{Class, ElementType};

macro_rules! operations {
    ($($op:ident $name:literal $arity:literal $classes:literal $cost:literal,)*) => {
        /// An element-wise operation, which does what NumPy's of its name does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs, reason = "NumPy documents them")]
        pub enum Op {
            $($op,)*
        }

        impl Op {
            const TABLE: &[(Self, &str, usize, &str, u32)] =
                &[$((Self::$op, $name, $arity, $classes, $cost),)*];
        }
    };
}

// Its name, its operands, the classes that it takes, and its cost in additions.
operations! {
    Copy "copy" 1 "bifc" 0,
    Where "where" 3 "bifc" 1,
    Clip "clip" 3 "bif" 2,
    Add "add" 2 "bifc" 1,
    Subtract "subtract" 2 "ifc" 1,
    Multiply "multiply" 2 "bifc" 1,
    Divide "divide" 2 "fc" 6,
    FloorDivide "floor_divide" 2 "if" 40,
    Remainder "remainder" 2 "if" 60,
    Fmod "fmod" 2 "if" 40,
    Power "power" 2 "f" 80,
    Negative "negative" 1 "ifc" 1,
    Positive "positive" 1 "ifc" 0,
    Absolute "absolute" 1 "bifc" 1,
    Fabs "fabs" 1 "f" 1,
    Sign "sign" 1 "if" 3,
    Conjugate "conjugate" 1 "ifc" 1,
    Square "square" 1 "ifc" 1,
    Cube "cube" 1 "f" 5,
    FourthPower "fourth power" 1 "f" 5,
    Reciprocal "reciprocal" 1 "f" 6,
    Sqrt "sqrt" 1 "f" 10,
    Cbrt "cbrt" 1 "f" 40,
    Exp "exp" 1 "fc" 25,
    Exp2 "exp2" 1 "f" 25,
    Expm1 "expm1" 1 "f" 30,
    Log "log" 1 "f" 35,
    Log2 "log2" 1 "f" 35,
    Log10 "log10" 1 "f" 35,
    Log1p "log1p" 1 "f" 40,
    Sin "sin" 1 "f" 40,
    Cos "cos" 1 "f" 40,
    Tan "tan" 1 "f" 50,
    Arcsin "arcsin" 1 "f" 50,
    Arccos "arccos" 1 "f" 50,
    Arctan "arctan" 1 "f" 40,
    Sinh "sinh" 1 "f" 45,
    Cosh "cosh" 1 "f" 40,
    Tanh "tanh" 1 "f" 40,
    Arcsinh "arcsinh" 1 "f" 60,
    Arccosh "arccosh" 1 "f" 60,
    Arctanh "arctanh" 1 "f" 50,
    Arctan2 "arctan2" 2 "f" 50,
    Hypot "hypot" 2 "f" 25,
    Logaddexp "logaddexp" 2 "f" 70,
    Heaviside "heaviside" 2 "f" 4,
    Deg2rad "deg2rad" 1 "f" 1,
    Radians "radians" 1 "f" 1,
    Rad2deg "rad2deg" 1 "f" 1,
    Degrees "degrees" 1 "f" 1,
    Floor "floor" 1 "bif" 1,
    Ceil "ceil" 1 "bif" 1,
    Trunc "trunc" 1 "bif" 1,
    Rint "rint" 1 "f" 1,
    Copysign "copysign" 2 "f" 2,
    Minimum "minimum" 2 "bif" 2,
    Maximum "maximum" 2 "bif" 2,
    Fmin "fmin" 2 "bif" 2,
    Fmax "fmax" 2 "bif" 2,
    BitwiseAnd "bitwise_and" 2 "bi" 1,
    BitwiseOr "bitwise_or" 2 "bi" 1,
    BitwiseXor "bitwise_xor" 2 "bi" 1,
    Invert "invert" 1 "bi" 1,
    LeftShift "left_shift" 2 "i" 2,
    RightShift "right_shift" 2 "i" 2,
    // From here on, the result is a truth.
    Equal "equal" 2 "bifc" 1,
    NotEqual "not_equal" 2 "bifc" 1,
    Less "less" 2 "bif" 1,
    LessEqual "less_equal" 2 "bif" 1,
    Greater "greater" 2 "bif" 1,
    GreaterEqual "greater_equal" 2 "bif" 1,
    LogicalAnd "logical_and" 2 "bifc" 1,
    LogicalOr "logical_or" 2 "bifc" 1,
    LogicalXor "logical_xor" 2 "bifc" 1,
    LogicalNot "logical_not" 1 "bifc" 1,
    Isnan "isnan" 1 "bifc" 1,
    Isinf "isinf" 1 "bifc" 2,
    Isfinite "isfinite" 1 "bifc" 2,
    Signbit "signbit" 1 "f" 1,
}

impl Op {
    /// How many there are.
    pub const COUNT: usize = Self::TABLE.len();

    /// The one that NumPy calls `name`.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self::TABLE.iter().find(|row| row.1 == name)?.0)
    }

    /// What NumPy calls it.
    pub fn name(self) -> &'static str {
        Self::TABLE[self as usize].1
    }

    /// The number of its operands.
    #[inline]
    pub fn arity(self) -> usize {
        Self::TABLE[self as usize].2
    }

    /// Whether it is built for operands of this type.
    #[inline]
    pub fn takes(self, element: ElementType) -> bool {
        let letter = b"bifc"[element.class() as usize];
        Self::TABLE[self as usize].3.bytes().any(|it| it == letter)
    }

    /// About how many additions it is worth, on operands of this type.
    pub(crate) fn cost(self, element: ElementType) -> u32 {
        let cost = Self::TABLE[self as usize].4;
        match (self, element.class()) {
            (Self::Absolute, Class::Complex) => Self::Hypot.cost(element.real()),
            (_, Class::Complex) => 4 * cost,
            _ if element == ElementType::F16 => cost + 10,
            _ => cost,
        }
    }

    /// The type that the operand at `position` is converted to, when it computes in `element`.
    #[inline]
    pub fn operand(self, position: usize, element: ElementType) -> ElementType {
        match (self, position) {
            (Self::Where, 0) => ElementType::Bool,
            _ => element,
        }
    }

    /// The type of its result, when it computes in `element`.
    #[inline]
    pub fn result(self, element: ElementType) -> ElementType {
        match self {
            Self::Absolute => element.real(),
            _ if self as u8 >= Self::Equal as u8 => ElementType::Bool,
            _ => element,
        }
    }
}

/// How a reduction or a scan combines two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Fold {
    Sum,
    Product,
    Min,
    Max,
}

impl Fold {
    /// What NumPy calls the reduction.
    pub fn name(self) -> &'static str {
        ["sum", "prod", "min", "max"][self as usize]
    }
}
