//! The five experiments: their steps and their arithmetic.
