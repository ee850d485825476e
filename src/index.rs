//! A map that is kept up to date by a Kubernetes list and watch.

use std::collections::BTreeMap;

/// Entries stay readable during a new list. When that list ends, those that it did not bring again are dropped,
/// because their objects were deleted while no watch was open.
#[derive(Debug)]
pub struct Index<K, V> {
    entries: BTreeMap<K, Entry<V>>,
    is_listing: bool,
    has_listed: bool,
}

#[derive(Debug)]
struct Entry<V> {
    value: V,
    /// It has been inserted since the last list began.
    listed: bool,
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), is_listing: false, has_listed: false }
    }
}

impl<K: Ord, V> Index<K, V> {
    pub fn begin_list(&mut self) {
        self.is_listing = true;
        for entry in self.entries.values_mut() {
            entry.listed = false;
        }
    }

    /// Drops the entries that the list did not bring, and returns how many those were.
    pub fn end_list(&mut self) -> usize {
        self.is_listing = false;
        self.has_listed = true;
        let before = self.entries.len();
        self.entries.retain(|_, entry| entry.listed);
        before - self.entries.len()
    }

    /// Whether a list has begun and not ended.
    pub fn is_listing(&self) -> bool {
        self.is_listing
    }

    /// Whether any list has ended, so that a missing entry means something.
    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.entries.insert(key, Entry { value, listed: true });
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).map(|entry| entry.value)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_a_list_does_not_bring_stays_until_the_list_ends() {
        let mut index = Index::default();
        index.insert("kept", 1);
        index.insert("deleted", 2);
        index.begin_list();
        index.insert("kept", 3);
        assert_eq!(index.get(&"deleted"), Some(&2));
        assert_eq!(index.end_list(), 1);
        assert_eq!(index.iter().collect::<Vec<_>>(), [(&"kept", &3)]);
    }
}
