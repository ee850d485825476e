//! Shares a budget among namespaces, so that no tenant can use it up.

use std::collections::BTreeMap;

/// Reorders `items` so that each namespace's first comes before any namespace's second, and so on.
/// Within one turn, they keep their order.
pub fn take_turns<'a, T>(items: Vec<T>, namespace_of: impl Fn(&T) -> &'a str) -> Vec<T> {
    numbered_turns(items, namespace_of).into_iter().map(|(_, item)| item).collect()
}

/// The same order, with each item's turn: zero for the first of its namespace.
pub fn numbered_turns<'a, T>(items: Vec<T>, namespace_of: impl Fn(&T) -> &'a str) -> Vec<(usize, T)> {
    let mut turns = BTreeMap::<_, usize>::new();
    let mut next_turn = |namespace| *turns.entry(namespace).and_modify(|turn| *turn += 1).or_default();
    let mut numbered: Vec<_> = items.into_iter().map(|item| (next_turn(namespace_of(&item)), item)).collect();
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered
}
