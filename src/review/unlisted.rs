//! Settles the permissions that a rules review does not list, with as few access reviews as will do.
//!
//! A complete rules review lists all that is allowed, so one access review is enough to confirm that the rest is
//! denied. It also brings the authorizer's reason, such as a binding whose Role is gone.

use std::cmp::Reverse;

use futures_util::future::try_join_all;

use crate::{k8s::error::ApiError, spec::plan::RequiredPermission, state::access::AccessDecision};

/// What to ask by access review. Permissions are given by their index in the caller's list.
pub(super) struct Questions {
    /// The permissions that the rules review leaves open.
    pub open: Vec<usize>,
    /// One of them, whose denial stands for all. With `None`, each is asked.
    pub sample: Option<usize>,
    /// How many permissions there are, listed ones included.
    pub total: usize,
}

/// The index of the need that matters most. A finding names the denials of the highest level, so it rests on this one.
pub(super) fn most_important<'a>(needs: impl Iterator<Item = (usize, &'a RequiredPermission)>) -> Option<usize> {
    needs.min_by_key(|(_, need)| Reverse((need.level, need.in_all_versions))).map(|(index, _)| index)
}

impl Questions {
    /// Returns each decision with its index and the authorizer's message. `ask` makes one access review.
    ///
    /// If the sample is not denied, the rules review is not to be believed, and every permission is asked.
    pub(super) async fn decide(
        self,
        ask: impl AsyncFn(usize) -> Result<(AccessDecision, String), ApiError>,
    ) -> Result<Vec<(usize, (AccessDecision, String))>, ApiError> {
        let mut to_ask = self.open;
        if let Some(sample) = self.sample {
            let answer = ask(sample).await?;
            if answer.0 == AccessDecision::Denied {
                return Ok(to_ask.into_iter().map(|index| (index, answer.clone())).collect());
            }
            to_ask = (0..self.total).collect();
        }
        let answers = try_join_all(to_ask.iter().map(|index| ask(*index))).await?;
        Ok(to_ask.into_iter().zip(answers).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures_util::FutureExt;

    use super::*;
    use crate::state::access::AccessDecision::{Allowed, Denied, Unknown};

    /// Of three permissions the first is listed. Returns those that were asked, and the decisions.
    fn decide(sample: Option<usize>, truth: [AccessDecision; 3]) -> (Vec<usize>, Vec<(usize, AccessDecision)>) {
        let asked = RefCell::new(Vec::new());
        let ask = async |index: usize| {
            asked.borrow_mut().push(index);
            Ok((truth[index], String::new()))
        };
        let decided = Questions { open: vec![1, 2], sample, total: 3 }.decide(ask).now_or_never().unwrap().unwrap();
        (asked.take(), decided.into_iter().map(|(index, (decision, _))| (index, decision)).collect())
    }

    #[test]
    fn a_denied_sample_stands_for_all_that_is_unlisted() {
        assert_eq!(decide(Some(2), [Allowed, Denied, Denied]), (vec![2], vec![(1, Denied), (2, Denied)]));
    }

    #[test]
    fn a_sample_that_contradicts_the_rules_has_everything_asked() {
        for sample in [Allowed, Unknown] {
            let decisions = vec![(0, Denied), (1, Allowed), (2, sample)];
            assert_eq!(decide(Some(2), [Denied, Allowed, sample]), (vec![2, 0, 1, 2], decisions));
        }
    }

    #[test]
    fn with_no_sample_each_open_permission_is_asked() {
        assert_eq!(decide(None, [Allowed, Denied, Allowed]), (vec![1, 2], vec![(1, Denied), (2, Allowed)]));
    }
}
