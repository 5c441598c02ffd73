-- A store of format 1. Every later version must open it, so never make it anew.
BEGIN TRANSACTION;
CREATE TABLE hpo_blobs (
	study INTEGER NOT NULL,
	"key" TEXT NOT NULL,
	content BLOB NOT NULL,
	PRIMARY KEY (study, "key")
);
INSERT INTO "hpo_blobs" VALUES(1,'note',X'006B657074');
INSERT INTO "hpo_blobs" VALUES(2,'splits a0ee3f576081',X'504B03042D000000080000002100666ABDCBFFFFFFFFFFFFFFFF090014006172725F302E6E707901001000A0000000000000004B000000000000009BEC17EA1B10C9C850C650AD9E925A9C5CA46EA5A06E9369A1AEA3A09E965F54529498179F5F94920A12774BCC294E058A17672416A402F91A263A9A3A0AB50A14002E16060860C4410300504B03042D0000000800000021004C7037BAFFFFFFFFFFFFFFFF090014006172725F312E6E707901001000A0000000000000004A000000000000009BEC17EA1B10C9C850C650AD9E925A9C5CA46EA5A06E9369A1AEA3A09E965F54529498179F5F94920A12774BCC294E058A17672416A402F91A263A9A3A0AB50A14002E062860C4410300504B03042D0000000800000021004C7037BAFFFFFFFFFFFFFFFF090014006172725F322E6E707901001000A0000000000000004A000000000000009BEC17EA1B10C9C850C650AD9E925A9C5CA46EA5A06E9369A1AEA3A09E965F54529498179F5F94920A12774BCC294E058A17672416A402F91A263A9A3A0AB50A14002E062860C4410300504B03042D000000080000002100666ABDCBFFFFFFFFFFFFFFFF090014006172725F332E6E707901001000A0000000000000004B000000000000009BEC17EA1B10C9C850C650AD9E925A9C5CA46EA5A06E9369A1AEA3A09E965F54529498179F5F94920A12774BCC294E058A17672416A402F91A263A9A3A0AB50A14002E16060860C4410300504B01022D032D000000080000002100666ABDCB4B000000A00000000900000000000000000000008001000000006172725F302E6E7079504B01022D032D0000000800000021004C7037BA4A000000A00000000900000000000000000000008001860000006172725F312E6E7079504B01022D032D0000000800000021004C7037BA4A000000A000000009000000000000000000000080010B0100006172725F322E6E7079504B01022D032D000000080000002100666ABDCB4B000000A00000000900000000000000000000008001900100006172725F332E6E7079504B05060000000004000400DC000000160200000000');
CREATE TABLE hpo_format (
	version INTEGER NOT NULL,
	PRIMARY KEY (version)
);
INSERT INTO "hpo_format" VALUES(1);
CREATE TABLE hpo_heartbeats (
	owner TEXT NOT NULL,
	beats INTEGER NOT NULL,
	PRIMARY KEY (owner)
);
INSERT INTO "hpo_heartbeats" VALUES('example/000000000000 21837 1798883759.43 b1fc889a',0);
INSERT INTO "hpo_heartbeats" VALUES('example/000000000000 21837 1798883759.43 dd9939ca',0);
CREATE TABLE hpo_log (
	study INTEGER NOT NULL,
	position INTEGER NOT NULL,
	entry TEXT NOT NULL,
	PRIMARY KEY (study, position)
);
INSERT INTO "hpo_log" VALUES(1,0,'{"trial": {"number": 0, "params": {"rate": 0.5, "shape": {"$tuple": [1, 2]}}, "state": "waiting", "values": [], "error": null, "vector": [0.5, 0.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": null, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,1,'{"trial": {"number": 1, "params": {"rate": 0.25, "shape": null}, "state": "waiting", "values": [], "error": null, "vector": [0.25, 1.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": null, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,2,'{"trial": {"number": 2, "params": {"rate": 1.0, "shape": "wide"}, "state": "waiting", "values": [], "error": null, "vector": [1.0, 2.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": null, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,3,'{"trial": {"number": 3, "params": {"rate": 0.125, "shape": {"$tuple": [1, 2]}}, "state": "waiting", "values": [], "error": null, "vector": [0.125, 0.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": null, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,4,'{"trial": {"number": 0, "params": {"rate": 0.5, "shape": {"$tuple": [1, 2]}}, "state": "running", "values": [], "error": null, "vector": [0.5, 0.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": 1798883763.4696975, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": "example/000000000000 21837 1798883759.43 b1fc889a", "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,5,'{"trial": {"number": 0, "params": {"rate": 0.5, "shape": {"$tuple": [1, 2]}}, "state": "complete", "values": [0.25], "error": null, "vector": [0.5, 0.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0003769397735595703, "started": 1798883763.4696975, "ended": 1798883763.4700775, "details": {}}, "space": "61f34af667b3", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,6,'{"trial": {"number": 1, "params": {"rate": 0.25, "shape": null}, "state": "running", "values": [], "error": null, "vector": [0.25, 1.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": 1798883763.4702883, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": "example/000000000000 21837 1798883759.43 b1fc889a", "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,7,'{"trial": {"number": 1, "params": {"rate": 0.25, "shape": null}, "state": "failed", "values": [], "error": "diverged", "vector": [0.25, 1.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.00021266937255859375, "started": 1798883763.4702883, "ended": 1798883763.4705033, "details": {}}, "space": "61f34af667b3", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(1,8,'{"trial": {"number": 2, "params": {"rate": 1.0, "shape": "wide"}, "state": "running", "values": [], "error": null, "vector": [1.0, 2.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": 1798883763.4706757, "ended": null, "details": {}}, "space": "61f34af667b3", "owner": "example/000000000000 21837 1798883759.43 b1fc889a", "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(2,0,'{"trial": {"number": 0, "params": {"alpha": 0.0}, "state": "running", "values": [], "error": null, "vector": [0.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": 1798883763.6227582, "ended": null, "details": {}}, "space": "04aeccec20b4", "owner": "example/000000000000 21837 1798883759.43 dd9939ca", "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(2,1,'{"trial": {"number": 0, "params": {"alpha": 0.0}, "state": "complete", "values": [1.0], "error": null, "vector": [0.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.01305398999920726, "started": 1798883763.6227582, "ended": 1798883763.6363444, "details": {"folds": [{"test": {"score": 1.0}, "train": null, "fit_time": 0.011564669000108552, "score_time": 0.00040880899996409426, "prepare_time": 0.0}, {"test": {"score": 1.0}, "train": null, "fit_time": 0.0007370399998762878, "score_time": 0.00031259600018529454, "prepare_time": 0.0}], "running": [1.0, 1.0]}}, "space": "04aeccec20b4", "owner": null, "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(2,2,'{"trial": {"number": 1, "params": {"alpha": 10.0}, "state": "running", "values": [], "error": null, "vector": [1.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.0, "started": 1798883763.6368039, "ended": null, "details": {}}, "space": "04aeccec20b4", "owner": "example/000000000000 21837 1798883759.43 dd9939ca", "crashes": 0, "isolated": false}');
INSERT INTO "hpo_log" VALUES(2,3,'{"trial": {"number": 1, "params": {"alpha": 10.0}, "state": "complete", "values": [-5.133333333333335], "error": null, "vector": [1.0], "settings": {}, "constraints": [], "fidelity": 1.0, "steps": [], "cost": 0.010233764999611594, "started": 1798883763.6368039, "ended": 1798883763.6473372, "details": {"folds": [{"test": {"score": -5.133333333333335}, "train": null, "fit_time": 0.00883729100041819, "score_time": 0.00035898499936593, "prepare_time": 0.0}, {"test": {"score": -5.133333333333335}, "train": null, "fit_time": 0.0007157680001910194, "score_time": 0.00030077799965511076, "prepare_time": 0.0}], "running": [-5.133333333333335, -5.133333333333335]}}, "space": "04aeccec20b4", "owner": null, "crashes": 0, "isolated": false}');
CREATE TABLE hpo_studies (
	id INTEGER NOT NULL,
	name TEXT NOT NULL,
	header TEXT NOT NULL,
	PRIMARY KEY (id),
	UNIQUE (name)
);
INSERT INTO "hpo_studies" VALUES(1,'function','{"seed": 7, "directions": ["minimize"], "identity": {}, "space": {"columns": [{"name": "rate", "type": "Float", "low": 0.0, "high": 1.0, "log": false, "prior": null}, {"name": "shape", "type": "Choice", "options": [{"$tuple": [1, 2]}, null, "wide"], "listed": [0, 1, 2], "ranks": null, "weights": null}], "conditions": [null, null], "forbidden": []}, "noisy": false, "stop_reason": null}');
INSERT INTO "hpo_studies" VALUES(2,'search','{"seed": 0, "directions": ["maximize"], "identity": {"data": "8 rows (hash 9f97a9687265)", "folds": "2 folds (hash 5061ec33e66a)", "estimator": "Ridge (settings 320504390596)", "metric": "the estimator''s score method"}, "space": {"columns": [{"name": "alpha", "type": "Choice", "options": [0.0, 10.0], "listed": [0, 1], "ranks": [0, 1], "weights": null}], "conditions": [null], "forbidden": []}, "noisy": false, "stop_reason": "exhausted"}');
COMMIT;
