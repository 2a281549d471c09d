JSON_<: QUERY; VALUE; QUERY_ARRAY; VALUE_ARRAY :>(<: JSON;  :> '{"b": [1.50, "x\\n", null, true], "a": {"z": 1e2, "c.d": "é", "n": null}, "e": [], "f": [{"g": 1}, [2]]}', <: '$'; '$.b'; '$.b[0]'; '$.b[1]'; '$.b[2]'; '$.b[3]'; '$.b[9]'; '$.a'; '$.a.z'; '$.a."c.d"'; '$.a.n'; '$.e'; '$.f'; '$.f[1][0]'; '$.x'; '$.a[0]'; 'a'; '$..a'; '$.b[*]'; '$.b[-1]'; "$['a']"; '$.'; '$.b.0'; NULL :>)
JSON_<: EXTRACT; EXTRACT_SCALAR; EXTRACT_ARRAY; EXTRACT_STRING_ARRAY :>(<: JSON;  :> '{"a.b": ["x"], "c d": 1, "e-f": {"0": 2}}', <: "$['a.b']"; "$['a.b'][0]"; '$.c d'; '$.e-f.0'; '$.e-f[0]'; '$."a.b"'; '$[c]'; '$.' :>)
SELECT JSON_VALUE(s, '$.a'), JSON_QUERY(s, '$.a'), JSON_VALUE(s) FROM UNNEST(['{"a": 1.50}', '{"a": 12345678901234567890123}', '{"a": "\\u00e9"}', '{"a": 1, oops', '{"a": 1, "a": 2}', "{'a': 'b'}", '{a: 1}', '{"a": NaN}', '', 'null', '"x"', ' 7 ', NULL]) AS s
SELECT JSON_VALUE(j, '$.a'), JSON_QUERY(j, '$.a'), j.a, j['a'][0], j[0].a, JSON_TYPE(j.a), j.a IS NULL FROM UNNEST([JSON '{"a": [1]}', JSON '[{"a": 2}]', JSON '{"a": null}', JSON '{"a": 1e20}', JSON '{"a": 2.0}', JSON '{"a": "s"}', JSON '{"a": false}', NULL]) AS j WITH OFFSET AS o ORDER BY o
JSON_QUERY(JSON '{"a": [{"b": 1}, [{"b": 2}]]}', <: 'lax $.a.b'; 'lax recursive $.a.b'; 'lax $[0].a[1]'; 'lax $.x' :>)
PARSE_JSON(<: '{"b":1,"a":2,"b":3}'; '1.10'; '18446744073709551615'; '18446744073709551616'; '0.1234567890123456789'; '1e400'; '[1,]'; 'NaN'; ''; '"\\ud800"'; NULL :><: ); , wide_number_mode => 'round'); , wide_number_mode => 'x') :>
<: TO_JSON; TO_JSON_STRING; JSON_ARRAY :>(<: NULL; 1.0; 1e20; 0.1 + 0.2; 9007199254740993; NUMERIC '1.50'; NUMERIC '100'; NUMERIC '123456789012345678.9'; CAST('-inf' AS FLOAT64); 'a"\\\n\x01é'; b'\xff'; DATE '2020-01-02'; TIME '01:02:03.4'; DATETIME '2020-01-02'; TIMESTAMP '2020-01-02 03:04:05.678901'; [1, NULL]; STRUCT(1 AS b, [STRUCT(2 AS c)] AS a, 3, 4 AS b); JSON '{"b": 1.0, "a": null}'; INTERVAL '1-2 3 4:5:6.5' YEAR TO SECOND; CAST(NULL AS ARRAY<INT64>) :>)
TO_JSON(<: 9007199254740993; 9007199254740992; NUMERIC '1.5'; NUMERIC '123456789012345678.9' :>, stringify_wide_numbers => TRUE)
TO_JSON_STRING(<: STRUCT([1, 2] AS a, STRUCT() AS b, ARRAY<INT64>[] AS c); JSON '{"a": [1, {}]}' :>, TRUE)
<: BOOL; INT64; FLOAT64; STRING; LAX_BOOL; LAX_INT64; LAX_FLOAT64; LAX_STRING; JSON_TYPE :>(JSON <: 'true'; '0'; '10.0'; '-2.5'; '1e100'; '18446744073709551615'; '"TRUE"'; '"1.5"'; '"+1e2"'; '" 1"'; '"nan"'; '""'; 'null'; '[1]'; '{}' :>)
FLOAT64(JSON '9007199254740993', wide_number_mode => <: 'exact'; 'round'; 'EXACT' :>)
JSON_OBJECT(<: ; 'a', 1, 'a', 2; 'b', NULL, 'a', [1]; ['a', 'b'], [1, 2]; ['a'], [1, 2]; CAST(NULL AS STRING), 1; 'a'; 1, 2; ARRAY<STRING>[], []; 'a', STRUCT(1 AS x) :>)
JSON_ARRAY(<: ; 1, 'a', NULL; []; [1], [2] :>)
JSON_SET(JSON <: '{"a": {"b": 1}, "c": [1], "n": null}'; 'null'; '[1]' :>, <: '$', 1; '$.a.b', [1]; '$.a.x.y', 'v'; '$.c[2]', NULL; '$.c.k', 1; '$.n[1].k', TRUE; '$[1]', 2, '$[1][0]', 3; NULL, 1; 'x', 1; '$.a' :><: ); , create_if_missing => FALSE) :>
JSON_ARRAY_<: APPEND; INSERT :>(JSON '{"a": [1, [2]], "n": null, "s": "x"}', <: '$.a', 9; '$.a[1]', [8, 9]; '$.a[4]', 9; '$.n', 9; '$.n[1]', 9; '$.s[0]', 9; '$.x', 9; '$.a[1]', ARRAY<INT64>[]; '$.n', ARRAY<INT64>[]; '$.a[3]', ARRAY<INT64>[]; '$.n[1]', ARRAY<INT64>[]; '$.a[1]', CAST(NULL AS ARRAY<INT64>); '$.a[1]', JSON '[5]'; '$.a[0]', 7, '$.a[0]', 8 :>)
JSON_ARRAY_APPEND(JSON '[]', '$', [1, 2], append_each_element => <: FALSE; NULL :>), JSON_ARRAY_INSERT(JSON '[]', '$[0]', [1, 2], insert_each_element => FALSE)
JSON_REMOVE(JSON '{"a": [1, 2, 3], "b": {"c": null}}', <: '$.a[0]', '$.a[0]'; '$.b.c'; '$.x.y'; '$'; NULL; '$.a.b' :>)
JSON_STRIP_NULLS(JSON <: '{"a": null, "b": [null, {"c": null}, []], "d": {"e": {}}}'; '[null]'; 'null' :><: ); , '$.b'); , include_arrays => FALSE); , remove_empty => TRUE); , include_arrays => FALSE, remove_empty => TRUE); , '$.d', remove_empty => TRUE); , NULL) :>
JSON_KEYS(JSON <: '{"b": {"c": 1}, "a": [{"d": 1}, [{"e": 1}]], "x.y": 1, "p q": 1, "é": 1, "q\\"": 1, "": 1}'; '[{"a": 1}]'; '1' :><: ); , 1); , 0); , NULL); , mode => 'lax'); , mode => 'lax recursive'); , mode => 'other') :>
JSON_FLATTEN(JSON <: '[1, [2, [{"a": [3]}]]]'; '1' :>)
SELECT <: j = j; DISTINCT j; MAX(j); COUNT(j); ARRAY_AGG(j); j[-1]; j.a.b.c; IF(TRUE, j, NULL); j || 'a' :> FROM (SELECT JSON '[1]' AS j)
SELECT JSON_VALUE(s, '$.a'), JSON_QUERY(s, '$.a'), JSON_VALUE(PARSE_JSON(s), '$.a') FROM UNNEST([r'{"a": "\ud83d\ude00"}', r'{"a": "\\ud83d"}']) AS s
JSON_VALUE_ARRAY('[NaN]') IS NULL
