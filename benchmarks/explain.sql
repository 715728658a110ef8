-- Fills history with 14 days of a cluster in which every Deployment has been rolled out five times.
-- A Deployment has 20 pods and a budget. One in ten is in the namespace "big", and one in ten
-- has a crashing pod that uses its budget up. A DaemonSet has a pod on each node, and a CronJob has
-- run hourly. node-0 failed and was deleted. A revision and an offset are the time in ms.

CREATE TEMP TABLE rollouts AS
SELECT g, d, t, name, hash, ns, g = 4 AND d %% 10 = 3 AS sick,
       md5(name)::uuid::text AS deployment, md5(name || '.' || g)::uuid::text AS rs,
       md5(name || '.' || g - 1)::uuid::text AS old_rs, left(md5(name || '.' || g - 1), 9) AS old_hash
FROM generate_series(0, 4) g, generate_series(0, %(deployments)s - 1) d,
     LATERAL (SELECT %(end)s - 1209600 + (g + d::float / %(deployments)s) * 241900 AS t,
                     'app' || d AS name, left(md5('app' || d || '.' || g), 9) AS hash,
                     CASE WHEN d %% 10 = 0 THEN 'big' ELSE 'team-' || d / 30 END AS ns) _;

CREATE FUNCTION pg_temp.states(r rollouts) RETURNS TABLE (kind text, at float, deleted bool, state jsonb)
LANGUAGE sql AS $$
  SELECT 'ReplicaSet', r.t + after, false, jsonb_build_object(
           'namespace', r.ns, 'name', r.name || '-' || hash, 'uid', rs, 'rollout', (r.g + 1 - old)::text,
           'created_at', floor(r.t - old * 241900), 'replicas', 20 - 20 * old, 'ready_replicas', ready,
           'selector', format('[{"key": "pod-template-hash", "operator": "In", "values": ["%%s"]}]', hash)::jsonb,
           'owner_api', 'apps/v1', 'owner_kind', 'Deployment', 'owner_name', r.name, 'owner_uid', r.deployment)
  FROM (VALUES (0, r.hash, r.rs, 0.5, 0), (0, r.hash, r.rs, 5, 20),
               (1, r.old_hash, r.old_rs, 10, 20), (1, r.old_hash, r.old_rs, 14, 0)) _(old, hash, rs, after, ready)
  WHERE r.g >= old
UNION ALL
  SELECT 'Deployment', r.t, false, jsonb_build_object(
           'namespace', r.ns, 'name', r.name, 'uid', r.deployment, 'created_at', floor(r.t - r.g * 241900),
           'replicas', 20, 'ready_replicas', 20 - r.sick::int, 'generation', r.g + 1, 'rollout', (r.g + 1)::text)
UNION ALL
  SELECT 'PodDisruptionBudget', r.t + 15, false, jsonb_build_object(
           'namespace', r.ns, 'name', r.name, 'uid', md5(r.deployment)::uuid, 'max_unavailable', 1,
           'created_at', floor(r.t - r.g * 241900), 'expected_pods', 20, 'desired_healthy', 19,
           'current_healthy', 20 - r.sick::int, 'disruptions_allowed', 1 - r.sick::int,
           'selector', format('[{"key": "app", "operator": "In", "values": ["%%s"]}]', r.name)::jsonb)
UNION ALL
  SELECT 'Event', r.t + 11.5 + 3600 * expired, expired = 1, jsonb_build_object(
           'namespace', r.ns, 'name', r.name || '.' || r.old_hash, 'uid', md5(r.old_rs)::uuid,
           'created_at', floor(r.t) + 11, 'last_at', floor(r.t) + 11, 'reason', 'SuccessfulDelete', 'count', 1,
           'subject_kind', 'ReplicaSet', 'subject_name', r.name || '-' || r.old_hash, 'subject_uid', r.old_rs,
           'pods', jsonb_build_array(concat_ws('-', r.name, r.old_hash, left(md5(r.old_rs || 0), 5))))
  FROM generate_series(0, 1) expired
  WHERE r.g > 0 AND r.t + 3600 * expired < %(end)s
$$;

CREATE TEMP TABLE others AS
SELECT state->>'uid' AS uid, at, deleted, kind, coalesce(state->>'namespace', '') AS namespace, state
FROM (
  SELECT 'Node' AS kind, %(end)s - 1209601.0 AS at, false AS deleted, jsonb_build_object(
           'name', 'node-' || n, 'uid', md5('node-' || n)::uuid, 'ready', true, 'created_at', %(end)s - 1209601,
           'labels', jsonb_build_object('pool', 'pool-' || n / 5), 'kubelet_version', 'v1.34.0') AS state
  FROM generate_series(0, %(nodes)s - 1) n
  UNION ALL
  SELECT 'Workflow', %(end)s - 5, false, jsonb_build_object(
           'namespace', 'big', 'name', 'report', 'uid', md5('report')::uuid, 'phase', 'Failed',
           'created_at', %(end)s - 60, 'finished_at', %(end)s - 5, 'nodes', jsonb_agg(jsonb_build_object(
             'id', 'report-' || n, 'type', 'Pod', 'template', 'crunch', 'phase', 'Failed',
             'started_at', %(end)s - 50, 'finished_at', %(end)s - 5)))
  FROM generate_series(1, 1000) n
  UNION ALL
  SELECT 'Node', %(end)s - ago, ago < 900, jsonb_build_object(
           'name', 'node-0', 'uid', md5('node-0')::uuid, 'created_at', %(end)s - 1209601, 'ready_at', %(end)s - 86400)
  FROM (VALUES (86400), (600)) _(ago)
  UNION ALL
  SELECT kind, %(end)s - 1209600, false, fields::jsonb || jsonb_build_object(
           'namespace', 'big', 'name', name, 'uid', md5(name)::uuid, 'created_at', %(end)s - 1209600, 'desired', %(nodes)s)
  FROM (VALUES ('DaemonSet', 'agent', '{}'), ('CronJob', 'hourly', '{"schedule": "0 * * * *"}')) _(kind, name, fields)
  UNION ALL
  SELECT 'Pod', %(end)s - 1209600, false, jsonb_build_object(
           'namespace', 'big', 'name', 'agent-' || n, 'uid', md5('agent-' || n)::uuid, 'created_at', %(end)s - 1209600,
           'node', 'node-' || n, 'phase', CASE WHEN n %% 100 = 0 THEN 'Pending' ELSE 'Running' END, 'ready', n %% 100 > 0,
           'owner_api', 'apps/v1', 'owner_kind', 'DaemonSet', 'owner_name', 'agent', 'owner_uid', md5('agent')::uuid)
  FROM generate_series(0, %(nodes)s - 1) n
  UNION ALL
  SELECT 'Job', at, false, jsonb_build_object(
           'namespace', 'big', 'name', 'hourly-' || n, 'uid', md5('hourly-' || n)::uuid, 'created_at', at, 'backoff_limit', 6,
           'conditions', format('[{"type": "Failed", "status": "True", "reason": "BackoffLimitExceeded", "at": %%s}]', at)::jsonb,
           'owner_api', 'batch/v1', 'owner_kind', 'CronJob', 'owner_name', 'hourly', 'owner_uid', md5('hourly')::uuid)
  FROM generate_series(1, 335) n, LATERAL (SELECT %(end)s - 3600 * n AS at) _
  UNION ALL
  SELECT s.* FROM rollouts r, pg_temp.states(r) s
  OFFSET 0
) states;

-- The Deployments' pods are nearly all of the rows, and are packed as store/packing.py would.
CREATE TEMP TABLE pods AS
SELECT *, 'node-' || abs(hashtext(uid)) %% %(nodes)s AS node FROM (
  SELECT md5(rs || slot)::uuid::text AS uid, concat_ws('-', name, hash, left(md5(rs || slot), 5)) AS name,
         ns, name AS app, hash, rs, slot, hashtextextended(rs, 0) AS meta, sick AND slot = 0 AS crashing,
         t, floor(t)::bigint AS born, CASE WHEN g < 4 THEN t + 241900 END AS replaced
  FROM rollouts, generate_series(0, 19) slot
) _;

INSERT INTO parts (id, used_at, partition, log_id, members, labels)
SELECT hashtextextended(rs, 0), now(), 0, %(log_id)s, format(
         '"namespace":"%%s","owner_api":"apps/v1","owner_kind":"ReplicaSet","owner_name":"%%s-%%s","owner_uid":"%%s"',
         ns, name, hash, rs), jsonb_build_object('app', name, 'pod-template-hash', hash, 'team', ns)
FROM rollouts
UNION ALL
SELECT step + 10 * crashing::int, now(), 0, %(log_id)s, concat_ws(',', '"created_at":%%s',
         '"phase":' || CASE WHEN step < 3 THEN '"Pending"' WHEN step < 6 THEN '"Running"' ELSE '"Succeeded"' END,
         CASE WHEN step IN (4, 5) AND NOT crashing THEN '"ready":true' END,
         CASE WHEN step > 1 THEN '"ready_at":%%s,"containers":[{"name":"app",' || CASE WHEN crashing
           THEN '"state":"waiting","reason":"CrashLoopBackOff"}]' ELSE '"state":"running","started_at":%%s}]' END END,
         CASE WHEN step > 4 THEN '"deletion_at":%%s,"deletion_grace":%%s' END), NULL
FROM generate_series(1, 7) step, (VALUES (false), (true)) _(crashing)
UNION ALL
SELECT DISTINCT meta, now(), 0, %(log_id)s, members, labels FROM others, pack_state(state, %(log_id)s, 0::smallint);

INSERT INTO changes (object, at, revision, "offset", deleted, kind, namespace, meta, form, numbers, own)
SELECT hashtextextended(uid, 0), to_timestamp(at), ms, ms, deleted, kind, namespace, meta, form, numbers, own
FROM (
  SELECT uid, at, deleted, kind, namespace, meta, NULL AS form, NULL AS numbers, own
  FROM others, pack_state(state, %(log_id)s, 0::smallint)
  UNION ALL
  SELECT uid, CASE WHEN step < 5 THEN t + step ELSE replaced + step + 6 END + slot / 1000.0, step = 7, 'Pod', ns,
         meta, step + 10 * crashing::int,
         concat_ws(',', born, CASE WHEN step > 1 THEN concat_ws(',', born + 4, born + 3) END,
                   CASE WHEN step > 4 THEN floor(replaced)::bigint + 41 || ',30' END),
         CASE WHEN step > 1 THEN format('"node":"%%s","pod_ip":"10.128.14.%%s"', node, slot) END
  FROM pods, generate_series(1, 7) step WHERE step < 5 OR replaced IS NOT NULL
) packed, LATERAL (SELECT ((at - %(end)s + 1209700) * 1000)::bigint AS ms) _ ORDER BY at;

INSERT INTO unready_pods SELECT uid, 0 FROM pods WHERE crashing
UNION ALL SELECT uid, 0 FROM others WHERE kind = 'Pod' AND state->>'phase' = 'Pending';

WITH known AS (
  SELECT uid, kind, namespace, min(state->>'name') AS name, coalesce(max(state->>'node'), '') AS node,
         to_timestamp(min((state->'created_at')::float)) AS created_at, to_timestamp(max(at) FILTER (WHERE deleted)) AS deleted_at,
         min(coalesce(state->>'owner_uid', state->>'subject_uid')) AS owner_uid
  FROM others GROUP BY uid, kind, namespace
  UNION ALL
  SELECT uid, 'Pod', ns, name, node, to_timestamp(born), to_timestamp(replaced + 13 + slot / 1000.0), rs FROM pods
  ORDER BY created_at
), owned AS (INSERT INTO owners SELECT owner_uid, uid FROM known WHERE owner_uid IS NOT NULL)
INSERT INTO objects (uid, partition, kind, namespace, name, node, created_at, deleted_at)
SELECT uid, 0, kind, namespace, name, node, created_at, deleted_at FROM known;

INSERT INTO causes (id, at, namespace, name, uid, node, labels, owner_kind, owner_name, workload_kind, workload_name,
                    restart, container, times, cause, chain, confidence, summary, settled)
SELECT uid, to_timestamp(replaced + 11 + slot / 1000.0), ns, name, uid, node,
       jsonb_build_object('app', app, 'pod-template-hash', hash, 'team', ns),
       'ReplicaSet', app || '-' || hash, 'Deployment', app, false, '', 1,
       'rollout', '["rollout"]', 'inferred', 'was replaced in a rollout of Deployment ' || app, true
FROM pods WHERE replaced IS NOT NULL ORDER BY replaced;

INSERT INTO recordings SELECT kind, to_timestamp(0), 2 FROM unnest('{Job,CronJob,DaemonSet}'::text[]) kind;

INSERT INTO decisions (service, partition, at, kind, namespace, name, uid, rule, enforced, given, outcome, log_id, position)
SELECT 'replica', 0, to_timestamp(t + 10.5), 'ReplicaSet', ns, name || '-' || old_hash, old_rs, 'delete', false,
       '{}', '{"pods": 20}', %(log_id)s, jsonb_build_object('pods', ms, 'workloads', ms)
FROM rollouts, LATERAL (SELECT ((t + 10.5 - %(end)s + 1209700) * 1000)::bigint AS ms) _
WHERE g > 0 ORDER BY t;

INSERT INTO findings (uid, rule, opened_at, service, partition, key, kind, namespace, name, summary)
SELECT rs, 'replica-status', to_timestamp(t + 45), 'replica', 0, rs, 'ReplicaSet', ns, name || '-' || hash,
       'reports 20 pods, 20 ready and 20 available, but has 20, 19 and 19'
FROM rollouts WHERE sick;

INSERT INTO partitions (service, partition, worker, commits, seen_at, log_id, offsets)
VALUES ('history', 0, 'benchmark', 0, now(), %(log_id)s, '{}');
