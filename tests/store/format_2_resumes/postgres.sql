CREATE TABLE public.advisor_fits (
    study text NOT NULL,
    digest bytea NOT NULL,
    name text NOT NULL,
    version text NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.advisor_leases (
    study text NOT NULL,
    digest bytea NOT NULL,
    key text NOT NULL,
    holder text NOT NULL,
    expires double precision NOT NULL,
    note text NOT NULL
);
CREATE TABLE public.advisor_logs (
    id bytea NOT NULL,
    study text NOT NULL,
    name text NOT NULL,
    length bigint NOT NULL
);
CREATE TABLE public.advisor_records (
    log bytea NOT NULL,
    "position" bigint NOT NULL,
    digest bytea NOT NULL,
    line text NOT NULL
);
CREATE TABLE public.advisor_version (
    version_num character varying(32) NOT NULL
);
INSERT INTO public.advisor_fits VALUES ('study', '\x110729b3199c0133b8c38ce3f5d04d7c', 'fit', 'a217963ce664bfd-088b7686', '\x6f7061717565');
INSERT INTO public.advisor_leases VALUES ('study', '\xe46c9cb1a56778ea3ee2ad6b4322eb7f', 'claim', 'worker', 11798907671.166203, '');
INSERT INTO public.advisor_logs VALUES ('\xa7fb5082d5a4564be824ca844ee71fb3', 'study', 'settings', 1);
INSERT INTO public.advisor_logs VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 'study', 'runs', 35);
INSERT INTO public.advisor_records VALUES ('\xa7fb5082d5a4564be824ca844ee71fb3', 1, '\x116424000105996602c164c4acc2f698', '{"kind":"configure","format":1,"clock":1798907670551485492,"id":"59ab745917a19b5","changes":{"classes":10,"sizes":[{"config":{"width":8},"name":"small","params":1000.0}],"unit":"examples"},"crc":"c5cdc832"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 1, '\xade2c788b77f79badb3b0d436eb1892f', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"055514da47637fb","resumed_at":0.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","config":{"db_login_name":"reader","fusion_type":"gated","lr":0.1},"status":"running","started":1798907670.6287193,"crc":"04b9196d"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 2, '\x31e71051f713d70e4752ef23162610af', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"055514da47637fb","resumed_at":0.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","config":{"db_login_name":"reader","fusion_type":"gated","lr":0.1},"status":"running","started":1798907670.6287193,"revision":1,"crc":"8a08ebd6"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 3, '\x284cb96f8c45093723d6fb8894293d6e', '{"kind":"observation","format":2,"attempt":"055514da47637fb","seen":10.0,"loss":2.99,"score":0.1,"metrics":{"val_top5":0.125},"lr":0.1,"seconds":0.043093788999954086,"recorded":1798907670.6721003,"crc":"1a3fc35a"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 4, '\xade01ad7840c8c67872763540b8b8413', '{"kind":"observation","format":2,"attempt":"055514da47637fb","seen":20.0,"loss":2.98,"score":0.2,"metrics":{"val_top5":0.25},"lr":0.1,"seconds":0.046537404999980936,"recorded":1798907670.675538,"crc":"90b6737f"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 5, '\xa0e27c66a9edeb8082372aa491ee4f43', '{"kind":"observation","format":2,"attempt":"055514da47637fb","seen":30.0,"loss":2.97,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.04792390299996896,"recorded":1798907670.6769233,"crc":"cd836a50"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 6, '\xcc59812aafade3d40c245f9640237fc7', '{"kind":"observation","format":2,"attempt":"055514da47637fb","seen":40.0,"loss":2.96,"score":0.4,"metrics":{"val_top5":0.5},"lr":0.1,"seconds":0.049079998000024716,"recorded":1798907670.678079,"crc":"ce62bcc6"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 7, '\x800d66854bbb84c28c7384cd15ac5623', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"055514da47637fb","resumed_at":0.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","config":{"db_login_name":"reader","fusion_type":"gated","lr":0.1},"status":"finished","started":1798907670.6287193,"revision":2,"crc":"7e45e7e6"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 8, '\xa1eaf25ed1b2e838243701c37be42b9b', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"a85ec169404b084","parent":"055514da47637fb","resumed_at":20.0,"name":"cool","params":1000.0,"unique":10.0,"unit":"examples","planned":30.0,"schedule":"wsd","monitor":"val_loss","status":"running","started":1798907670.710368,"crc":"f257a7b1"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 9, '\x983dc9dead0e1af065d652358839858c', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"a85ec169404b084","parent":"055514da47637fb","resumed_at":20.0,"name":"cool","params":1000.0,"unique":10.0,"unit":"examples","planned":30.0,"schedule":"wsd","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907670.710368,"revision":1,"crc":"6345c80b"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 10, '\x42246a63312dcafac3303215e691c68f', '{"kind":"observation","format":2,"attempt":"a85ec169404b084","seen":30.0,"loss":1.97,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.09836594099999729,"recorded":1798907670.7610314,"crc":"f87f70ee"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 11, '\x940d2e3536262c5a742dd2d9b081e787', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"a85ec169404b084","parent":"055514da47637fb","resumed_at":20.0,"name":"cool","params":1000.0,"unique":10.0,"unit":"examples","planned":30.0,"schedule":"wsd","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"finished","started":1798907670.710368,"revision":2,"crc":"f5cfeaab"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 12, '\xa241241e9b218bd179651ff0000aa462', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"2cf5f04b1700a9b","parent":"055514da47637fb","resumed_at":10.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","status":"running","started":1798907670.7766829,"crc":"327728a2"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 13, '\xb8846a1027ed084af371ba07d545b646', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"2cf5f04b1700a9b","parent":"055514da47637fb","resumed_at":10.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907670.7766829,"revision":1,"crc":"697433c1"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 14, '\x7c2a357100694f7bc3757056490862b4', '{"kind":"observation","format":2,"attempt":"2cf5f04b1700a9b","seen":20.0,"loss":2.48,"score":0.2,"metrics":{"val_top5":0.25},"lr":0.1,"seconds":0.08704974900001616,"recorded":1798907670.8174279,"crc":"3cb9c2bd"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 15, '\x13ad984a8e7fc3943ab9999628f372b3', '{"kind":"run","format":2,"run":"e6afc50df9835f8","attempt":"2cf5f04b1700a9b","parent":"055514da47637fb","resumed_at":10.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"failed","reason":"RuntimeError: out of memory","started":1798907670.7766829,"revision":2,"crc":"6e4ba97b"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 16, '\x10d536ca1567475b17a795e05102f2d3', '{"kind":"run","format":2,"run":"acdd362a56e65e5","attempt":"beb335b423fd35a","warm_start":true,"name":"grown","params":2000.0,"unique":10.0,"unit":"examples","planned":50.0,"monitor":"val_loss","status":"running","started":1798907670.8368251,"crc":"de286ccb"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 17, '\xbb044da3661d603ee3ed60411bd9e28b', '{"kind":"run","format":2,"run":"acdd362a56e65e5","attempt":"beb335b423fd35a","warm_start":true,"name":"grown","params":2000.0,"unique":10.0,"unit":"examples","planned":50.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907670.8368251,"revision":1,"crc":"a21f38e2"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 18, '\xaea25ea206682c963d1a724b4e530db4', '{"kind":"observation","format":2,"attempt":"beb335b423fd35a","seen":50.0,"loss":2.1500000000000004,"score":0.5,"metrics":{"val_top5":0.625},"lr":0.1,"seconds":0.03952394899999945,"recorded":1798907670.876642,"crc":"e349cae5"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 19, '\x953b2b38e40e274e907fda895b2e77e9', '{"kind":"run","format":2,"run":"acdd362a56e65e5","attempt":"beb335b423fd35a","warm_start":true,"name":"grown","params":2000.0,"unique":10.0,"unit":"examples","planned":50.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"finished","started":1798907670.8368251,"revision":2,"crc":"4bab8b8d"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 20, '\x02a6a55a5fe57314322d4f865ecb9a9c', '{"kind":"run","format":2,"run":"0ff27ed19b1f93c","attempt":"a40eef4352a26eb","resumed_at":0.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","status":"running","started":1798907670.8960605,"crc":"b7b9346b"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 21, '\x25b2021718010bd0886c507226441135', '{"kind":"run","format":2,"run":"0ff27ed19b1f93c","attempt":"a40eef4352a26eb","resumed_at":0.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907670.8960605,"revision":1,"crc":"e2604c0e"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 22, '\x7749eb093a992f66746dabc45c69433a', '{"kind":"observation","format":2,"attempt":"a40eef4352a26eb","seen":10.0,"loss":3.99,"score":0.1,"metrics":{"val_top5":0.125},"lr":0.1,"seconds":0.03955259200006367,"recorded":1798907670.9358146,"crc":"32c769b9"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 23, '\x15670b9d358529346df7dd4ede46a785', '{"kind":"observation","format":2,"attempt":"a40eef4352a26eb","seen":20.0,"loss":3.98,"score":0.2,"metrics":{"val_top5":0.25},"lr":0.1,"seconds":0.04366106999998465,"recorded":1798907670.9399204,"crc":"3c18a0e5"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 24, '\x5f8585d36735a2af75c6616d7750f226', '{"kind":"observation","format":2,"attempt":"a40eef4352a26eb","seen":30.0,"loss":3.97,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.04855469900007847,"recorded":1798907670.944814,"crc":"13dd180c"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 25, '\xcde24d930b02944ed1868a8b48b04641', '{"kind":"run","format":2,"run":"0ff27ed19b1f93c","attempt":"a40eef4352a26eb","resumed_at":0.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"preempted","reason":"SystemExit","started":1798907670.8960605,"revision":2,"crc":"a7850074"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 26, '\xec13bcc26eb4bae50fa94a028236b73d', '{"kind":"run","format":2,"run":"0ff27ed19b1f93c","attempt":"fd30bf7d483e7cd","parent":"a40eef4352a26eb","resumed_at":20.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","status":"running","started":1798907670.9707873,"crc":"2fc8125c"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 27, '\xd6a7c36d893988cbe232938eb580bb48', '{"kind":"run","format":2,"run":"0ff27ed19b1f93c","attempt":"fd30bf7d483e7cd","parent":"a40eef4352a26eb","resumed_at":20.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907670.9707873,"revision":1,"crc":"188cc73f"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 28, '\xb6c4501440f658cafdda22526f70d259', '{"kind":"observation","format":2,"attempt":"fd30bf7d483e7cd","seen":30.0,"loss":3.47,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.09123971300004996,"recorded":1798907671.013702,"crc":"23f623e1"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 29, '\xedf6423bf17d639e950e42152f39c6a2', '{"kind":"run","format":2,"run":"0ff27ed19b1f93c","attempt":"fd30bf7d483e7cd","parent":"a40eef4352a26eb","resumed_at":20.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"preempted","reason":"SystemExit","started":1798907670.9707873,"revision":2,"crc":"405dd78f"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 30, '\xe2735a49919a3d39aa01550e202b5780', '{"kind":"run","format":2,"run":"c97d621b117bff4","attempt":"c97d621b117bff4","name":"route_key=***","params":500.0,"unique":10.0,"recipe":"route_key=*** #75c","status":"finished","started":1798907671.0586152,"crc":"29a14700"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 31, '\x56b362857fe5d8846d521f3f8b2247f4', '{"kind":"observation","format":2,"attempt":"c97d621b117bff4","seen":10.0,"loss":3.0,"recorded":null,"crc":"df744117"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 32, '\x0d2817a85badeb6fcdd6612e64c58a30', '{"kind":"observation","format":2,"attempt":"c97d621b117bff4","seen":20.0,"loss":2.9,"recorded":null,"crc":"7a087ce1"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 33, '\x5ed1e927979146780795ffc799005a5c', '{"kind":"observation","format":2,"attempt":"c97d621b117bff4","seen":20.0,"loss":2.8,"recorded":null,"crc":"fdaeb7a2"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 34, '\xa8a3445bb1fb5fbbf95d2d6863edb5af', '{"kind":"label","format":1,"clock":1798907671100424538,"id":"8aed293d05f51d8","run":"acdd362a56e65e5","excluded":true,"reason":"bad node","crc":"1e949cb2"}');
INSERT INTO public.advisor_records VALUES ('\xee89ceb9f27c0f59b2f6e74240267fc7', 35, '\xa31a1e6fd46f462484687754e959b6e6', '{"kind":"label","format":1,"clock":1798907671139042472,"id":"34cf12c12098200","run":"a85ec169404b084","recipe":"short","name":"cooled","crc":"7623f50e"}');
INSERT INTO public.advisor_version VALUES ('1');
ALTER TABLE ONLY public.advisor_fits
    ADD CONSTRAINT advisor_fits_pkey PRIMARY KEY (study, digest);
ALTER TABLE ONLY public.advisor_leases
    ADD CONSTRAINT advisor_leases_pkey PRIMARY KEY (study, digest);
ALTER TABLE ONLY public.advisor_logs
    ADD CONSTRAINT advisor_logs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.advisor_records
    ADD CONSTRAINT advisor_records_once UNIQUE (digest, log);
ALTER TABLE ONLY public.advisor_records
    ADD CONSTRAINT advisor_records_pkey PRIMARY KEY (log, "position");
ALTER TABLE ONLY public.advisor_version
    ADD CONSTRAINT advisor_version_pkc PRIMARY KEY (version_num);
