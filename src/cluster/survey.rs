//! Fills the ledger: the same pass serves `check-rbac` once and the sidecar for ever.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt, TryStreamExt,
    future::{try_join_all, try_join3},
    stream,
};

use super::{
    api::Api,
    discovery::Discovery,
    presence::{self, Inquiry},
    reviews,
};
use crate::{
    judge::{
        Facts,
        ledger::{Presence, Standing, Trust, Verdict},
        trouble::Trouble,
    },
    requirements::{catalog::Kind, intent::Intent, names::Place, plan::Need, profile::Level, rules::Rules},
};

pub const PLACES_AT_ONCE: usize = 16;
/// How long one sign that the API server has started vouches for its refusals.
const STARTED_HOLDS: Duration = Duration::from_secs(1);

pub struct Survey<'a> {
    api: &'a Api,
    facts: &'a RefCell<Facts>,
    trust: Trust,
    /// Called after each answer, with the number of places just finished.
    progress: &'a dyn Fn(u64),
    discovery: RefCell<Discovery>,
    /// How to look for each tenant's namespace; absent where our rights leave no way.
    inquiries: RefCell<HashMap<Place, Inquiry>>,
    seen_started: Cell<Option<Instant>>,
}

impl<'a> Survey<'a> {
    pub fn new(api: &'a Api, facts: &'a RefCell<Facts>, trust: Trust, progress: &'a dyn Fn(u64)) -> Self {
        let (discovery, inquiries, seen_started) = Default::default();
        Self { api, facts, trust, progress, discovery, inquiries, seen_started }
    }

    /// Learns what a plan is made from: who we are, what is served, and what is granted cluster-wide.
    pub async fn begin(&self) -> Result<(), Trouble> {
        let api = self.api;
        let (identity, discovery, rules) =
            try_join3(reviews::identity(api), Discovery::read(api), reviews::rules(api, &Place::Cluster)).await?;
        self.discovery.replace(discovery);
        let mut facts = self.facts.borrow_mut();
        (facts.identity, facts.ledger.cluster_rules) = (Some(identity), rules);
        Ok(())
    }

    pub fn plan(&self, intent: &Intent) -> anyhow::Result<()> {
        let mut facts = self.facts.borrow_mut();
        let plan = intent.plan(
            &facts.config.disk,
            &facts.identity.clone().unwrap_or_default(),
            &self.discovery.borrow().catalog,
        )?;
        self.inquiries.borrow_mut().retain(|place, _| plan.places.contains_key(place));
        facts.ledger.adopt(plan);
        Ok(())
    }

    /// An API server that is still starting lists no CRDs yet, so a missing kind is worth a second look.
    pub async fn confirm_discovery(&self) -> Result<(), Trouble> {
        self.ensure_started().await?;
        self.rediscover().await.map(drop)
    }

    /// Reads discovery again, and says whether it has changed.
    pub async fn rediscover(&self) -> Result<bool, Trouble> {
        let etag = self.discovery.borrow().etag.clone();
        if Discovery::is_current(self.api, &etag).await? {
            return Ok(false);
        }
        self.ensure_started().await?;
        let mut found = Discovery::read(self.api).await?;
        let lost = {
            let served: HashSet<_> = found.catalog.kinds.iter().map(Kind::resource).collect();
            self.discovery.borrow().catalog.kinds.iter().any(|kind| !served.contains(&kind.resource()))
        };
        if lost {
            // A restarted API server lists its CRDs a moment after it calls itself ready.
            tokio::time::sleep(STARTED_HOLDS).await;
            found = Discovery::read(self.api).await?;
        }
        let changed = found.catalog != self.discovery.borrow().catalog;
        self.discovery.replace(found);
        Ok(changed)
    }

    /// Reviews every stale place. What was finished before a failure stays finished.
    pub async fn catch_up(&self) -> Result<(), Trouble> {
        let stale = self.facts.borrow().ledger.stale();
        let review = |place| async move { self.review(&place).await };
        stream::iter(stale).map(Ok).try_for_each_concurrent(PLACES_AT_ONCE, review).await
    }

    /// Asks again what is granted cluster-wide. Any change there may change every namespace.
    async fn refresh_cluster_rules(&self) -> Result<(), Trouble> {
        let rules = reviews::rules(self.api, &Place::Cluster).await?;
        let ledger = &mut self.facts.borrow_mut().ledger;
        if ledger.cluster_rules != rules {
            ledger.cluster_rules = rules;
            ledger.places.values_mut().skip(1).for_each(|namespace| namespace.mark_stale(Trust::Listed));
        }
        Ok(())
    }

    /// One rules review, then an access review for each check that it leaves open.
    pub async fn review(&self, place: &Place) -> Result<(), Trouble> {
        let Some(mut standing) = self.facts.borrow().ledger.places.get(place).cloned() else { return Ok(()) };
        let rules = self.rules(place, &standing).await?;
        let (answers, open) = standing.reconcile(&rules, self.trust.max(standing.stale.unwrap_or(Trust::Listed)));
        let changed = std::mem::replace(&mut standing.answers, answers) != standing.answers;
        self.settle(place, &mut standing, &open).await?;

        let tenant = place.namespace().filter(|namespace| self.facts.borrow().ledger.is_tenant(namespace));
        let inquiry = tenant.and_then(|namespace| presence::inquiry(namespace, &standing, &rules));
        if tenant.is_some() {
            standing.bound = rules.rules.len() > self.facts.borrow().ledger.cluster_rules.rules.len();
        }
        // A change of permissions may mean that the namespace has come or gone.
        let unsure_of = tenant.filter(|_| changed || standing.located.is_none());
        let presence = match (unsure_of, &inquiry) {
            (Some(namespace), Some(get @ Inquiry::Get(_))) => Some(presence::ask(self.api, namespace, get).await?),
            (Some(_), None) => Some(Presence::Unknown),
            // A dry run is left to `look`.
            (Some(_), Some(Inquiry::DryRun(_))) | (None, _) => None,
        };
        match inquiry {
            Some(inquiry) => self.inquiries.borrow_mut().insert(place.clone(), inquiry),
            None => self.inquiries.borrow_mut().remove(place),
        };

        standing.check_for_split_rule(&rules);
        standing.complete = rules.complete;
        standing.reviewed = Some(Instant::now());
        self.facts.borrow_mut().ledger.record(place, standing);
        if let Some(standing) = self.facts.borrow_mut().ledger.places.get_mut(place) {
            match presence {
                Some(presence) => standing.note_presence(presence, Instant::now()),
                None => standing.existence_is_stale |= unsure_of.is_some(),
            }
        }
        (self.progress)(1);
        Ok(())
    }

    /// Asks about one check. An answer that differs puts the whole place in doubt.
    pub async fn confirm(&self, place: &Place, check: usize) -> Result<(), Trouble> {
        let Some(demand) = self.facts.borrow().ledger.places.get(place).map(|standing| standing.demand.clone()) else {
            return Ok(());
        };
        let (verdict, said) = reviews::access(self.api, place, &demand.checks[check]).await?;
        if let Some(standing) = self.facts.borrow_mut().ledger.places.get_mut(place) {
            if verdict != standing.answers[check].verdict {
                standing.mark_stale(Trust::Nothing);
            } else if verdict == Verdict::Unknown {
                standing.note_doubt(Some(Trouble::new(said)), Instant::now());
            }
        }
        Ok(())
    }

    /// Checks that a namespace exists. With no answer, what was known stands: one namespace's webhook is no outage.
    pub async fn look(&self, place: &Place) {
        let inquiry = self.inquiries.borrow().get(place).cloned();
        let answer = match place.namespace().zip(inquiry) {
            Some((namespace, inquiry)) => presence::ask(self.api, namespace, &inquiry).await,
            None => Ok(Presence::Unknown),
        };
        if let Some(standing) = self.facts.borrow_mut().ledger.places.get_mut(place) {
            let known = match standing.presence {
                Presence::Missing if standing.bound => Presence::Exists,
                known => known,
            };
            standing.note_presence(answer.unwrap_or(known), Instant::now());
        }
    }

    async fn rules(&self, place: &Place, standing: &Standing) -> Result<Rules, Trouble> {
        if *place == Place::Cluster && standing.reviewed.is_some() {
            self.refresh_cluster_rules().await?;
        }
        {
            let ledger = &self.facts.borrow().ledger;
            if *place == Place::Cluster || ledger.covers(&standing.demand) {
                return Ok(ledger.cluster_rules.clone());
            }
        }
        let rules = reviews::rules(self.api, place).await?;
        let ledger = &mut self.facts.borrow_mut().ledger;
        // Every namespace lists the cluster-wide rules too, so one that is gone here is gone everywhere.
        if ledger.cluster_rules.rules.iter().any(|rule| rules.rules.binary_search(rule).is_err()) {
            ledger.mark_stale(&Place::Cluster);
        }
        Ok(rules)
    }

    async fn settle(&self, place: &Place, standing: &mut Standing, open: &[usize]) -> Result<(), Trouble> {
        let demand = standing.demand.clone();
        // A first pass that finds only optional things unlisted is not worth the extra round trip.
        let matters = |need: &Need| need.level == Level::Required || standing.reviewed.is_some();
        if demand.needs.iter().any(|(check, need)| open.contains(check) && matters(need)) {
            self.ensure_started().await?;
        }
        let ask = async |check: &usize| {
            let answer = reviews::access(self.api, place, &demand.checks[*check]).await;
            (self.progress)(0);
            answer
        };
        let mut failure = None;
        for (check, (verdict, said)) in open.iter().zip(try_join_all(open.iter().map(ask)).await?) {
            standing.answers[*check].verdict = verdict;
            match verdict {
                Verdict::Denied => standing.hint = said,
                Verdict::Unknown => failure = Some(Trouble::new(said)),
                Verdict::Allowed => {}
            }
        }
        standing.note_doubt(failure, Instant::now());
        Ok(())
    }

    async fn ensure_started(&self) -> Result<(), Trouble> {
        if self.seen_started.get().is_none_or(|seen| seen.elapsed() > STARTED_HOLDS) {
            reviews::ensure_started(self.api).await?;
            self.seen_started.set(Some(Instant::now()));
        }
        Ok(())
    }
}
