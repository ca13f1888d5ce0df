//! Type variables, and their unification.

use crate::Type as Scalar;
use crate::syntax::Type;

/// What a type variable may become. Each class is part of the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Any,
    /// The type of a whole number's literal. `rustc` lets it become only an integer.
    Whole,
    Float,
}

#[derive(Clone, Debug)]
enum State {
    Open(Class),
    Bound(Type),
}

/// What is known of each [`Type::Variable`].
#[derive(Default)]
pub struct Table(Vec<State>);

impl Table {
    pub fn fresh(&mut self, class: Class) -> Type {
        self.0.push(State::Open(class));
        Type::Variable(self.0.len() - 1)
    }

    /// `ty`, with its outermost level replaced by what is known of it.
    pub fn outer(&self, ty: &Type) -> Type {
        self.follow(ty).clone()
    }

    fn follow<'a>(&'a self, mut ty: &'a Type) -> &'a Type {
        while let Type::Variable(variable) = ty
            && let State::Bound(bound) = &self.0[*variable]
        {
            ty = bound;
        }
        ty
    }

    /// How many types make up `ty`. Counting stops once they are over `most`.
    pub fn size(&self, ty: &Type, most: usize) -> usize {
        let mut size = 1;
        for inner in self.follow(ty).inner() {
            if size <= most {
                size += self.size(inner, most - size);
            }
        }
        size
    }

    /// `ty`, with all that is known of it.
    pub fn resolve(&self, ty: &Type) -> Type {
        self.outer(ty).map(|inner| self.resolve(inner))
    }

    /// What `ty` refers to, or else itself.
    pub fn target(&self, ty: &Type) -> Type {
        match self.outer(ty) {
            Type::Reference(target) => self.target(&target),
            other => other,
        }
    }

    /// What `ty` may still become, if it is a variable.
    pub fn class(&self, ty: &Type) -> Option<Class> {
        match self.outer(ty) {
            Type::Variable(variable) => match self.0[variable] {
                State::Open(class) => Some(class),
                State::Bound(_) => None,
            },
            _ => None,
        }
    }

    /// For errors.
    pub fn describe(&self, ty: &Type) -> String {
        match self.class(ty) {
            Some(Class::Whole) => "an integer".to_owned(),
            Some(Class::Float) => "a float".to_owned(),
            _ => format!("`{}`", self.resolve(ty)),
        }
    }

    /// Makes two types the same, if they can be.
    #[must_use]
    pub fn unify(&mut self, a: &Type, b: &Type) -> bool {
        let (a, b) = (self.outer(a), self.outer(b));
        let alike = match (&a, &b) {
            _ if a == b => return true,
            // The newer variable points to the older, which keeps chains short.
            (Type::Variable(x), Type::Variable(y)) => {
                return self.bind(*x.max(y), &Type::Variable(*x.min(y)));
            }
            (Type::Variable(variable), ty) | (ty, Type::Variable(variable)) => {
                return self.bind(*variable, ty);
            }
            (Type::Complex(_), Type::Complex(_)) | (Type::Reference(_), Type::Reference(_)) => true,
            (Type::Tuple(x), Type::Tuple(y)) => x.len() == y.len(),
            (Type::Fixed(_, x), Type::Fixed(_, y)) | (Type::Array(_, x), Type::Array(_, y)) => {
                x == y
            }
            // `&[T; N]` serves as a `&[T]`.
            (Type::Fixed(..), Type::Array(_, 1)) | (Type::Array(_, 1), Type::Fixed(..)) => true,
            _ => false,
        };
        alike && (a.inner().iter().zip(b.inner())).all(|(a, b)| self.unify(a, b))
    }

    fn bind(&mut self, variable: usize, ty: &Type) -> bool {
        let class = self.class(&Type::Variable(variable)).unwrap_or(Class::Any);
        let fits = match (class, ty) {
            (_, Type::Variable(other)) => {
                self.0[*other] = State::Open(self.class(ty).map_or(class, |c| c.max(class)));
                true
            }
            (Class::Any, _) => !self.contains(ty, variable),
            (Class::Whole, Type::Scalar(scalar)) => *scalar != Scalar::Bool,
            (Class::Float, Type::Scalar(scalar)) => scalar.is_float(),
            _ => false,
        };
        if fits {
            self.0[variable] = State::Bound(ty.clone());
        }
        fits
    }

    fn contains(&self, ty: &Type, variable: usize) -> bool {
        let ty = self.follow(ty);
        *ty == Type::Variable(variable) || ty.inner().iter().any(|ty| self.contains(ty, variable))
    }

    /// Gives each open variable of `class` the type `ty`.
    pub fn default_to(&mut self, class: Class, ty: &Type) {
        for state in &mut self.0 {
            if matches!(state, State::Open(open) if *open == class) {
                *state = State::Bound(ty.clone());
            }
        }
    }
}
