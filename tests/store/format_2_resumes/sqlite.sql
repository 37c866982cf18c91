BEGIN TRANSACTION;
CREATE TABLE advisor_fits (
	study TEXT NOT NULL, 
	digest BLOB NOT NULL, 
	name TEXT NOT NULL, 
	version TEXT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (study, digest)
);
INSERT INTO "advisor_fits" VALUES('study',X'110729B3199C0133B8C38CE3F5D04D7C','fit','8cd1edec3402b3c-088b7686',X'6F7061717565');
CREATE TABLE advisor_leases (
	study TEXT NOT NULL, 
	digest BLOB NOT NULL, 
	"key" TEXT NOT NULL, 
	holder TEXT NOT NULL, 
	expires DOUBLE NOT NULL, 
	note TEXT NOT NULL, 
	PRIMARY KEY (study, digest)
);
INSERT INTO "advisor_leases" VALUES('study',X'E46C9CB1A56778EA3EE2AD6B4322EB7F','claim','worker',1.17989076698709373478e+10,'');
CREATE TABLE advisor_logs (
	id BLOB NOT NULL, 
	study TEXT NOT NULL, 
	name TEXT NOT NULL, 
	length BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "advisor_logs" VALUES(X'A7FB5082D5A4564BE824CA844EE71FB3','study','settings',1);
INSERT INTO "advisor_logs" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7','study','runs',35);
CREATE TABLE advisor_records (
	log BLOB NOT NULL, 
	position BIGINT NOT NULL, 
	digest BLOB NOT NULL, 
	line TEXT NOT NULL, 
	PRIMARY KEY (log, position), 
	CONSTRAINT advisor_records_once UNIQUE (digest, log)
);
INSERT INTO "advisor_records" VALUES(X'A7FB5082D5A4564BE824CA844EE71FB3',1,X'9E77BC20E76A99816F2373FAAECDD902','{"kind":"configure","format":1,"clock":1798907669706996326,"id":"db304247aad1d57","changes":{"classes":10,"sizes":[{"config":{"width":8},"name":"small","params":1000.0}],"unit":"examples"},"crc":"138d28b8"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',1,X'3B20F7CF0612E68C4ACBB8C342ABB0AB','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"46bc21b0fdb7ab9","resumed_at":0.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","config":{"db_login_name":"reader","fusion_type":"gated","lr":0.1},"status":"running","started":1798907669.7209396,"crc":"4805667c"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',2,X'CE5F1BA9C074BB643C7BE656C9A3197E','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"46bc21b0fdb7ab9","resumed_at":0.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","config":{"db_login_name":"reader","fusion_type":"gated","lr":0.1},"status":"running","started":1798907669.7209396,"revision":1,"crc":"0df94c16"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',3,X'13E0B069C9ECCE8E26B16CC9D1DA5FE1','{"kind":"observation","format":2,"attempt":"46bc21b0fdb7ab9","seen":10.0,"loss":2.99,"score":0.1,"metrics":{"val_top5":0.125},"lr":0.1,"seconds":0.017828219999955763,"recorded":1798907669.739064,"crc":"f3e2ae85"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',4,X'D5CB6BCD6D4B58A078814A7C142AFC5D','{"kind":"observation","format":2,"attempt":"46bc21b0fdb7ab9","seen":20.0,"loss":2.98,"score":0.2,"metrics":{"val_top5":0.25},"lr":0.1,"seconds":0.01943080099999861,"recorded":1798907669.7406647,"crc":"e3f38112"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',5,X'7CC0C91333134DDDE542A2CE5EF1A161','{"kind":"observation","format":2,"attempt":"46bc21b0fdb7ab9","seen":30.0,"loss":2.97,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.023623924999924384,"recorded":1798907669.7448595,"crc":"f5b1a7a1"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',6,X'FB508C832F8CA347838976A2BCE5A14F','{"kind":"observation","format":2,"attempt":"46bc21b0fdb7ab9","seen":40.0,"loss":2.96,"score":0.4,"metrics":{"val_top5":0.5},"lr":0.1,"seconds":0.026853501000005053,"recorded":1798907669.7480886,"crc":"c62622af"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',7,X'BFA0FAE55F26767580A85116973DB71C','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"46bc21b0fdb7ab9","resumed_at":0.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","config":{"db_login_name":"reader","fusion_type":"gated","lr":0.1},"status":"finished","started":1798907669.7209396,"revision":2,"crc":"92ad343c"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',8,X'9063C65B1DDA3BF92638A946D523296E','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"d1e271c338d7c30","parent":"46bc21b0fdb7ab9","resumed_at":20.0,"name":"cool","params":1000.0,"unique":10.0,"unit":"examples","planned":30.0,"schedule":"wsd","monitor":"val_loss","status":"running","started":1798907669.756819,"crc":"bae18c41"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',9,X'97C9ADD39C447BD74A04A2CF8F65AA74','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"d1e271c338d7c30","parent":"46bc21b0fdb7ab9","resumed_at":20.0,"name":"cool","params":1000.0,"unique":10.0,"unit":"examples","planned":30.0,"schedule":"wsd","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907669.756819,"revision":1,"crc":"1a07071c"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',10,X'B836AC1E346C1F7B6ACC3D05F0A619C0','{"kind":"observation","format":2,"attempt":"d1e271c338d7c30","seen":30.0,"loss":1.97,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.03673037199985174,"recorded":1798907669.7701614,"crc":"a2c2a89a"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',11,X'32BB271D03DF4DC90DB8A70DE0BC5110','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"d1e271c338d7c30","parent":"46bc21b0fdb7ab9","resumed_at":20.0,"name":"cool","params":1000.0,"unique":10.0,"unit":"examples","planned":30.0,"schedule":"wsd","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"finished","started":1798907669.756819,"revision":2,"crc":"08a848a0"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',12,X'787B2EA3469E4418D1A65DEEEBA23E03','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"b09d0487721e193","parent":"46bc21b0fdb7ab9","resumed_at":10.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","status":"running","started":1798907669.778014,"crc":"1e68b119"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',13,X'9BFC3D112B7B788613EA9384010BCF80','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"b09d0487721e193","parent":"46bc21b0fdb7ab9","resumed_at":10.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907669.778014,"revision":1,"crc":"487ddd95"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',14,X'D8A1C567ACEED657EB5E3B58FB2A413A','{"kind":"observation","format":2,"attempt":"b09d0487721e193","seen":20.0,"loss":2.48,"score":0.2,"metrics":{"val_top5":0.25},"lr":0.1,"seconds":0.031190804999937427,"recorded":1798907669.7899773,"crc":"8462116d"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',15,X'7CE8AAD3EBBA93D38F8622E02BFA7F6E','{"kind":"run","format":2,"run":"4656ae77738948e","attempt":"b09d0487721e193","parent":"46bc21b0fdb7ab9","resumed_at":10.0,"name":"trunk","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"schedule":"constant","monitor":"val_loss","score_name":"val_acc","mode":"max","status":"failed","reason":"RuntimeError: out of memory","started":1798907669.778014,"revision":2,"crc":"bf4a78f5"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',16,X'EA258DFDDBF6A5819B1063DC9439A710','{"kind":"run","format":2,"run":"498a7b0d1226ca5","attempt":"3499e9719591769","warm_start":true,"name":"grown","params":2000.0,"unique":10.0,"unit":"examples","planned":50.0,"monitor":"val_loss","status":"running","started":1798907669.7957828,"crc":"4b724b03"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',17,X'E00BA7B6FF86908D1AA401DB4D973217','{"kind":"run","format":2,"run":"498a7b0d1226ca5","attempt":"3499e9719591769","warm_start":true,"name":"grown","params":2000.0,"unique":10.0,"unit":"examples","planned":50.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907669.7957828,"revision":1,"crc":"35a2b5be"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',18,X'6AE8288C82D4C94EAFCAA527BFB2896C','{"kind":"observation","format":2,"attempt":"3499e9719591769","seen":50.0,"loss":2.1500000000000004,"score":0.5,"metrics":{"val_top5":0.625},"lr":0.1,"seconds":0.007407697999951779,"recorded":1798907669.803402,"crc":"c5ac7076"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',19,X'A287B8B5F5A6A80D33D77B353FB01043','{"kind":"run","format":2,"run":"498a7b0d1226ca5","attempt":"3499e9719591769","warm_start":true,"name":"grown","params":2000.0,"unique":10.0,"unit":"examples","planned":50.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"finished","started":1798907669.7957828,"revision":2,"crc":"1df2bd18"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',20,X'3765931FD7F46AE700055A0429086434','{"kind":"run","format":2,"run":"fc7110190a25cd7","attempt":"ca18fdd39482e55","resumed_at":0.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","status":"running","started":1798907669.8104794,"crc":"825f914f"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',21,X'59D84FFB2B67464534D2EE3B48A357AA','{"kind":"run","format":2,"run":"fc7110190a25cd7","attempt":"ca18fdd39482e55","resumed_at":0.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907669.8104794,"revision":1,"crc":"28220363"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',22,X'44F57C1FBB59596808879A9A58C5F66C','{"kind":"observation","format":2,"attempt":"ca18fdd39482e55","seen":10.0,"loss":3.99,"score":0.1,"metrics":{"val_top5":0.125},"lr":0.1,"seconds":0.010970162000035089,"recorded":1798907669.8216379,"crc":"3506a4f5"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',23,X'566335A54D8D6086C94468CEBCFD3B6E','{"kind":"observation","format":2,"attempt":"ca18fdd39482e55","seen":20.0,"loss":3.98,"score":0.2,"metrics":{"val_top5":0.25},"lr":0.1,"seconds":0.012554355000020223,"recorded":1798907669.8232195,"crc":"9e902602"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',24,X'9F2EB030D5C1E88E3CEA712C94ABAE36','{"kind":"observation","format":2,"attempt":"ca18fdd39482e55","seen":30.0,"loss":3.97,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.013854283999990002,"recorded":1798907669.8245194,"crc":"c2d1725b"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',25,X'DC25DD95D211DE14AED4CAD93B6A8CBC','{"kind":"run","format":2,"run":"fc7110190a25cd7","attempt":"ca18fdd39482e55","resumed_at":0.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"preempted","reason":"SystemExit","started":1798907669.8104794,"revision":2,"crc":"c98eec18"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',26,X'E160C7E3E3A0E9C84228022C35DEEF03','{"kind":"run","format":2,"run":"fc7110190a25cd7","attempt":"62fc79dd6b8d081","parent":"ca18fdd39482e55","resumed_at":20.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","status":"running","started":1798907669.834045,"crc":"8ea8f09f"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',27,X'89D2AB397FA222CFA8C4D627138C8DB5','{"kind":"run","format":2,"run":"fc7110190a25cd7","attempt":"62fc79dd6b8d081","parent":"ca18fdd39482e55","resumed_at":20.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"running","started":1798907669.834045,"revision":1,"crc":"e48d4247"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',28,X'BC04C16721BD02A411E5EBF337862E45','{"kind":"observation","format":2,"attempt":"62fc79dd6b8d081","seen":30.0,"loss":3.47,"score":0.3,"metrics":{"val_top5":0.375},"lr":0.1,"seconds":0.023541681999972752,"recorded":1798907669.8439124,"crc":"cd5a2adc"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',29,X'EBBE9E0D63B4EC13908FCE683C9CABD7','{"kind":"run","format":2,"run":"fc7110190a25cd7","attempt":"62fc79dd6b8d081","parent":"ca18fdd39482e55","resumed_at":20.0,"name":"attn_key=***","params":1000.0,"unique":10.0,"unit":"examples","planned":40.0,"monitor":"val_loss","score_name":"val_acc","mode":"max","status":"preempted","reason":"SystemExit","started":1798907669.834045,"revision":2,"crc":"4023cde4"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',30,X'552484EE700C2A8D5190320C84CC19B6','{"kind":"run","format":2,"run":"c97d621b117bff4","attempt":"c97d621b117bff4","name":"route_key=***","params":500.0,"unique":10.0,"recipe":"route_key=*** #75c","status":"finished","started":1798907669.854569,"crc":"514ebefb"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',31,X'56B362857FE5D8846D521F3F8B2247F4','{"kind":"observation","format":2,"attempt":"c97d621b117bff4","seen":10.0,"loss":3.0,"recorded":null,"crc":"df744117"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',32,X'0D2817A85BADEB6FCDD6612E64C58A30','{"kind":"observation","format":2,"attempt":"c97d621b117bff4","seen":20.0,"loss":2.9,"recorded":null,"crc":"7a087ce1"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',33,X'5ED1E927979146780795FFC799005A5C','{"kind":"observation","format":2,"attempt":"c97d621b117bff4","seen":20.0,"loss":2.8,"recorded":null,"crc":"fdaeb7a2"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',34,X'7AAEB9E32C67A639E9A3F176B14DFFE9','{"kind":"label","format":1,"clock":1798907669861894625,"id":"da7ba33ac7dbbbf","run":"498a7b0d1226ca5","excluded":true,"reason":"bad node","crc":"b9c8e4a4"}');
INSERT INTO "advisor_records" VALUES(X'EE89CEB9F27C0F59B2F6E74240267FC7',35,X'5D09750E7CB40CE382BEABC0BBD93A3F','{"kind":"label","format":1,"clock":1798907669866399574,"id":"58daf7e8e674886","run":"d1e271c338d7c30","recipe":"short","name":"cooled","crc":"da9a4819"}');
CREATE TABLE advisor_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT advisor_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "advisor_version" VALUES('1');
COMMIT;
