//! Asks about permissions, kinds and namespaces, and sends the answers to the store.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use futures_util::{StreamExt, TryStreamExt, future::try_join3, stream};

use super::unlisted::{Questions, most_important};
use crate::{
    k8s::{
        api::Api,
        discovery::Discovery,
        error::ApiError,
        namespace::{self, ExistenceRequest},
        reviews,
    },
    spec::{api_resources::ApiResource, names::Target, probe_spec::ProbeSpec, profile::Level, rules::Rules},
    state::{
        access::{AccessDecision, NamespaceAccess, NamespacePhase, ReviewMode},
        observation::{Observation, Stale},
        store::Store,
    },
};

pub const TARGETS_AT_ONCE: usize = 16;
/// For this long after the API server said that it had started, its denials are believed.
const STARTED_IS_FRESH_FOR: Duration = Duration::from_secs(1);

pub struct AccessReviewer<'a> {
    api: &'a Api,
    store: &'a Store,
    mode: ReviewMode,
    /// Called after each answer, with the number of targets just finished.
    progress: &'a dyn Fn(u64),
    discovery: RefCell<Discovery>,
    /// How to check that each tenant's namespace exists; absent where our permissions leave no way.
    existence_requests: RefCell<HashMap<Target, ExistenceRequest>>,
    /// When the API server last said that it had started.
    seen_started: Cell<Option<Instant>>,
}

impl<'a> AccessReviewer<'a> {
    pub fn new(api: &'a Api, store: &'a Store, mode: ReviewMode, progress: &'a dyn Fn(u64)) -> Self {
        Self {
            api,
            store,
            mode,
            progress,
            discovery: RefCell::default(),
            existence_requests: RefCell::default(),
            seen_started: Cell::default(),
        }
    }

    /// Reads what a plan is made from: who we are, what is served, and what is granted cluster-wide.
    pub async fn prepare(&self) -> Result<(), ApiError> {
        let api = self.api;
        let (identity, discovery, rules) =
            try_join3(reviews::identity(api), Discovery::read(api), reviews::rules(api, &Target::Cluster)).await?;
        self.discovery.replace(discovery);
        self.store.observe(Observation::Identity(identity));
        self.store.observe(Observation::ClusterRules(rules));
        Ok(())
    }

    /// Makes a new plan from the spec, the operator's config and discovery. It fails only on bad input.
    pub fn plan(&self, probe_spec: &ProbeSpec) -> anyhow::Result<()> {
        let plan = {
            let state = self.store.read();
            let identity = state.identity.clone().unwrap_or_default();
            probe_spec.plan(&state.config.disk, &identity, &self.discovery.borrow().api_resources)?
        };
        let is_tenant = |target: &Target| target.namespace().is_some_and(|namespace| plan.tenants.contains(namespace));
        self.existence_requests.borrow_mut().retain(|target, _| is_tenant(target));
        self.store.observe(Observation::Planned(plan));
        Ok(())
    }

    /// Reads discovery again once the API server has started. Until then it lists no CRDs.
    pub async fn confirm_discovery(&self) -> Result<(), ApiError> {
        self.ensure_started().await?;
        self.refresh_discovery().await?;
        Ok(())
    }

    /// Reads discovery again. Returns whether it has changed.
    pub async fn refresh_discovery(&self) -> Result<bool, ApiError> {
        let etag = self.discovery.borrow().etag.clone();
        if Discovery::is_current(self.api, &etag).await? {
            return Ok(false);
        }
        self.ensure_started().await?;
        let mut found = Discovery::read(self.api).await?;
        if self.has_lost_a_kind(&found) {
            // A restarted API server lists its CRDs a moment after it calls itself ready.
            tokio::time::sleep(STARTED_IS_FRESH_FOR).await;
            found = Discovery::read(self.api).await?;
        }
        let has_changed = found.api_resources != self.discovery.borrow().api_resources;
        self.discovery.replace(found);
        Ok(has_changed)
    }

    fn has_lost_a_kind(&self, found: &Discovery) -> bool {
        let served: HashSet<_> = found.api_resources.kinds.iter().map(ApiResource::resource).collect();
        self.discovery.borrow().api_resources.kinds.iter().any(|kind| !served.contains(&kind.resource()))
    }

    /// Reviews every stale target. What was finished before a failure stays finished.
    pub async fn review_stale(&self) -> Result<(), ApiError> {
        let stale = self.store.read().access.stale_targets();
        let review = |target| async move { self.review(&target).await };
        stream::iter(stale).map(Ok).try_for_each_concurrent(TARGETS_AT_ONCE, review).await
    }

    /// Reviews one target: a rules review, then access reviews for the checks that it leaves open.
    ///
    /// A change of permissions may mean that a namespace has come or gone, so its existence is then checked too.
    pub async fn review(&self, target: &Target) -> Result<(), ApiError> {
        let Some(mut reviewed) = self.store.read().access.targets.get(target).cloned() else { return Ok(()) };
        let rules = self.rules(target, &reviewed).await?;
        let mode = reviewed.stale.map_or(self.mode, |asked| asked.max(self.mode));
        let (answers, to_ask) = reviewed.answers_from_rules(&rules, mode);
        let has_changed = answers != reviewed.answers;
        reviewed.answers = answers;
        let may_sample = rules.complete && mode != ReviewMode::Exhaustive;
        self.run_access_reviews(target, &mut reviewed, to_ask, may_sample).await?;

        let mut existence = None;
        if let Some(tenant) = target.namespace().filter(|namespace| self.store.read().access.is_tenant(namespace)) {
            reviewed.has_role_binding = rules.show_role_binding(&self.store.read().access.cluster_rules);
            let request = namespace::existence_request(tenant, &reviewed, &rules);
            if has_changed || reviewed.existence_checked_at.is_none() {
                existence = Some(self.begin_existence_check(target, request.as_ref()).await?);
            }
            match request {
                Some(request) => self.existence_requests.borrow_mut().insert(target.clone(), request),
                None => self.existence_requests.borrow_mut().remove(target),
            };
        }

        reviewed.has_split_rule = reviewed.is_split_by(&rules);
        reviewed.complete = rules.complete;
        reviewed.reviewed_at = Some(Instant::now());
        self.store.observe(Observation::Reviewed(target, reviewed));
        if let Some(existence) = existence {
            self.store.observe(existence);
        }
        (self.progress)(1);
        Ok(())
    }

    /// A GET is made here. A dry run can hang in a webhook, so it is left to [`Self::recheck_exists`].
    async fn begin_existence_check<'t>(
        &self,
        target: &'t Target,
        request: Option<&ExistenceRequest>,
    ) -> Result<Observation<'t>, ApiError> {
        Ok(match request {
            Some(get @ ExistenceRequest::Get(_)) => {
                Observation::ExistenceChecked(target, Some(namespace::check_existence(self.api, get).await?))
            }
            Some(ExistenceRequest::DryRun(_)) => Observation::Stale(Stale::Existence(target)),
            None => Observation::ExistenceChecked(target, Some(NamespacePhase::Unknown)),
        })
    }

    /// Repeats the access review of one check.
    pub async fn confirm(&self, target: &Target, check: usize) -> Result<(), ApiError> {
        let check_set = self.store.read().access.targets.get(target).map(|known| known.check_set.clone());
        let Some(check_set) = check_set else { return Ok(()) };
        let (decision, message) = reviews::access(self.api, target, &check_set.checks[check]).await?;
        self.store.observe(Observation::Confirmed { target, check, decision, message });
        Ok(())
    }

    /// Checks that a namespace exists. A failure concerns that namespace alone, so it is no error.
    pub async fn recheck_exists(&self, target: &Target) {
        let request = self.existence_requests.borrow().get(target).cloned();
        let phase = match request {
            Some(request) => namespace::check_existence(self.api, &request).await.ok(),
            None => Some(NamespacePhase::Unknown),
        };
        self.store.observe(Observation::ExistenceChecked(target, phase));
    }

    /// The rules that hold at `target`. A namespace that the cluster-wide rules cover takes no request.
    async fn rules(&self, target: &Target, known: &NamespaceAccess) -> Result<Rules, ApiError> {
        // For the first review of the cluster, `prepare` has just read them.
        if *target == Target::Cluster && known.reviewed_at.is_some() {
            self.store.observe(Observation::ClusterRules(reviews::rules(self.api, target).await?));
        }
        if *target == Target::Cluster || self.store.read().access.is_granted_cluster_wide(&known.check_set) {
            return Ok(self.store.read().access.cluster_rules.clone());
        }
        let rules = reviews::rules(self.api, target).await?;
        // Every namespace lists the cluster-wide rules too, so one that is gone here is gone everywhere.
        let is_gone = |rule| rules.rules.binary_search(rule).is_err();
        let has_lost_a_cluster_rule = self.store.read().access.cluster_rules.rules.iter().any(is_gone);
        if has_lost_a_cluster_rule {
            self.store.observe(Observation::Stale(Stale::Permissions(&Target::Cluster)));
        }
        Ok(rules)
    }

    /// Settles the `open` checks, and writes the decisions into `reviewed`. With `may_sample`, one denial stands for all.
    async fn run_access_reviews(
        &self,
        target: &Target,
        reviewed: &mut NamespaceAccess,
        open: Vec<usize>,
        may_sample: bool,
    ) -> Result<(), ApiError> {
        let check_set = reviewed.check_set.clone();
        let open_needs =
            || check_set.needs.iter().filter(|(check, _)| open.contains(check)).map(|(check, need)| (*check, &**need));
        // A first pass that finds only optional things unlisted is not worth the extra round trip.
        let is_first_pass = reviewed.reviewed_at.is_none();
        if open_needs().any(|(_, need)| need.level == Level::Required || !is_first_pass) {
            self.ensure_started().await?;
        }

        let sample = if may_sample { most_important(open_needs()) } else { None };
        let ask = async |check: usize| {
            let answer = reviews::access(self.api, target, &check_set.checks[check]).await;
            (self.progress)(0);
            answer
        };
        let questions = Questions { open, sample, total: check_set.checks.len() };
        let mut authorizer_error = None;
        for (check, (decision, message)) in questions.decide(ask).await? {
            reviewed.answers[check].decision = decision;
            match decision {
                AccessDecision::Denied => reviewed.denial_reason = message,
                AccessDecision::Unknown => authorizer_error = Some(ApiError::new(message)),
                AccessDecision::Allowed => {}
            }
        }
        reviewed.update_authorizer_error(authorizer_error, Instant::now());
        Ok(())
    }

    /// Fails while the API server is starting, because its denials then mean nothing.
    async fn ensure_started(&self) -> Result<(), ApiError> {
        if self.seen_started.get().is_none_or(|seen| seen.elapsed() > STARTED_IS_FRESH_FOR) {
            reviews::ensure_started(self.api).await?;
            self.seen_started.set(Some(Instant::now()));
        }
        Ok(())
    }
}
