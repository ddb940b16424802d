//! The rails, and who probes whom and when, within the budget.
