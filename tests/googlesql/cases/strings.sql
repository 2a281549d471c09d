'a\tb\x41\101\u00e9\U0001F600\?', r'a\tb', b'\xff\101', """a"b""", '''it's''', RB'\n', 'a' "b", '$0 $1 <<x(y)>> SELECT _c1'
<: '\d'; '\ud800'; b'\u00e9'; 'abc :>
<: LENGTH; CHAR_LENGTH; BYTE_LENGTH; UPPER; LOWER; REVERSE; TRIM; LTRIM; RTRIM; ASCII; UNICODE; TO_CODE_POINTS; INITCAP; SOUNDEX; SPLIT; MD5; SHA1; SHA256; SHA512; FARM_FINGERPRINT; TO_HEX; TO_BASE64 :>(<: ''; ' \tStraße e\u0301,😀\u00a0\n'; 'ΟΔΟΣ İ ǆ ﬁ'; b'Ab\xe9 '; NULL; 12 :>)
FARM_FINGERPRINT(SUBSTR(REPEAT('The quick brown fox. ', 12), 1, <: 1; 3; 4; 7; 8; 16; 17; 32; 33; 64; 65; 128; 129; 250 :>))
SOUNDEX(<: 'Ashcraft'; 'Tymczak'; 'pfister'; 'Honeyman'; '12 a'; 'Lloyd'; 'Wh-y b b'; 'éa' :>)
SUBSTR(<: 'héllo'; b'hello'; '' :>, <: 0; 2; -2; -9; 9; 9223372036854775807; -9223372036854775808; NULL :><: ); , 0); , 2); , -1); , 9223372036854775807); , NULL) :>
<: LEFT; RIGHT; REPEAT; LPAD; RPAD :>(<: 'héllo'; b'ab'; ''; NULL :>, <: 0; 2; 7; -1; NULL :>)
<: LPAD; RPAD :>(<: 'é', 6, 'xyz'; 'abc', 2, ''; 'abc', 5, ''; 'a', 3, NULL; b'a', 4, b'\xff\x00'; 'a', 3, b'b' :>)
<: TRIM; LTRIM; RTRIM; STRPOS; INSTR; STARTS_WITH; ENDS_WITH; SPLIT; CONCAT :>(<: 'abéba', 'ab'; 'abéba', 'é'; 'ab', ''; '', ''; '', 'a'; 'a', NULL; b'\xffa\xff', b'\xff'; b'ab', b''; 'e\u0301e', 'e'; 'a', b'a' :>)
INSTR('banana', <: 'an'; 'ana'; '' :>, <: 1; 3; -1; -3; 0; 7; 9 :>, <: 1; 2; 0 :>)
<: REPLACE; TRANSLATE :>(<: 'banana', 'an', 'X'; 'abc', '', 'x'; 'abc', 'aa', 'xy'; 'abc', 'b', NULL; b'abc', b'b', b'\xff'; 'éa', 'éa', 'aé' :>)
<: CONCAT('a', 1, TRUE, 1.5, DATE '2020-01-01'); CONCAT(1); CONCAT('a', [1]); 'a' || 1; 1 || 2; 'a' || NULL; NULL || NULL; CONCAT() :>
<: 'a%b'; 'A\nb'; 'é'; ''; CAST(NULL AS STRING); 'a\\b' :> <: LIKE; NOT LIKE :> <: 'a%'; r'a\%b'; '_'; '%'; '_%b'; r'a\\b'; NULL :>
b'\xc3\xa9' LIKE <: b'_'; b'__'; '_' :>
<: 'abc'; NULL :> <: LIKE; NOT LIKE :> <: ANY; ALL :> <: ('a%', 'x%'); ('a%', '%c'); ('x', NULL); UNNEST(['a%', 'x']); UNNEST(ARRAY<STRING>[]) :>
REGEXP_INSTR('abb é1(2', <: 'b+'; r'(\d)'; '(a)(b)'; ''; '('; '(?i)É'; '2$'; NULL :>)
<: REGEXP_CONTAINS; REGEXP_EXTRACT; REGEXP_EXTRACT_ALL :>(<: 'abb é1(2'; '' :>, <: 'b*'; r'(\d)'; '(x)?b'; '(a)(b)'; r'(?:b)(.)'; r'\(2'; '[(]'; ''; '('; '(?i)É'; '(?P<n>b+)'; '((b))'; '$'; '^.'; '(?=b)'; NULL :>)
<: REGEXP_CONTAINS; REGEXP_EXTRACT; REGEXP_EXTRACT_ALL; REGEXP_INSTR :>(b'a\xffb', <: b'.b'; br'\xff' :>)
<: REGEXP_EXTRACT; REGEXP_INSTR :>('héllo hello', <: 'h.'; 'l(.)'; '^l' :>, <: 1; 3; 0; 99 :>, <: 1; 2; 0 :>)
REGEXP_INSTR('a-bb-c', '-(b+)', 1, 1, <: 0; 1; 2 :>)
REGEXP_REPLACE(<: 'abbc'; '' :>, <: '(b+)'; 'x*'; '^'; '' :>, <: r'[\0]'; r'\1\1'; r'\\'; r'\x'; '$1'; NULL :>)
SELECT REGEXP_EXTRACT('abc', p), REGEXP_EXTRACT_ALL('abc', p), REGEXP_REPLACE('abc', p, '-') FROM UNNEST(['b', 'a(.)', 'x']) AS p
SAFE.<: REGEXP_CONTAINS('a', '('); REGEXP_EXTRACT('a', '(a)(b)'); SUBSTR('a', 1, -1); FROM_HEX('x'); CHR(-1); LEFT('a', -1) :>
<: FROM_HEX; FROM_BASE64 :>(<: 'aBc'; '0a'; ''; 'YQ'; 'YQ=='; '+/8='; 'Y'; 'g!'; 'YQ=' :>)
CHR(<: 65; 0; 128512; 55296; 1114112; -1; NULL :>)
CODE_POINTS_TO_<: STRING; BYTES :>(<: [65, 255]; [256]; [65, NULL]; []; [-1]; NULL :>)
SAFE_CONVERT_BYTES_TO_STRING(<: b'a\xffb'; b'\xc3'; b'\xe2\x82'; b'\xc3\xa9' :>)
<: NORMALIZE; NORMALIZE_AND_CASEFOLD :>('\u00c5e\u0301ﬁß'<: ); , NFD); , OTHER) :>
INITCAP('hello wORLD-a1b o\'neil', <: ''; 'l'; NULL :>)
EDIT_DISTANCE(<: 'abéba', 'ab'; '', 'a'; 'a', NULL :>)
EDIT_DISTANCE('kitten', 'sitting', max_distance => <: 2; 9; -1 :>)
FORMAT(<: '%d'; '%5d|'; '%-5d|'; '%05d'; '%+d'; '% d'; "%'d"; '%x'; '%#X'; '%#o'; '%.3d'; '%i'; "%'x"; '%s'; '%f'; '%t' :>, <: 1234567; -42; 0 :>)
FORMAT(<: '%f'; '%.2f'; '%10.1f|'; '%010.2f'; '%e'; '%.1E'; '%g'; '%G'; '%#g'; "%'.2f"; '%+.0f'; '%d'; '%t'; '%T' :>, <: 1234567.125; -0.00001; 2.5; NUMERIC '2.5'; NUMERIC '-12345678901234567890.125'; CAST('inf' AS FLOAT64); CAST('nan' AS FLOAT64) :>)
FORMAT(<: '%t'; '%T'; '%s'; '%8.3t|' :>, <: 'a"b\n\'é\x01'; 'a"b'; b'a\n\xff\\\''; TRUE; [1, NULL]; ['a']; ARRAY<INT64>[]; (1, 'a'); STRUCT(1.0); STRUCT(); DATE '2020-01-02'; TIME '01:02:03.4'; DATETIME '2020-01-02 03:04:05'; TIMESTAMP '2020-01-02 03:04:05.678'; JSON '{"a": "b"}'; INTERVAL 90 MINUTE; CAST(NULL AS STRING) :>)
FORMAT(<: '%*d', 5, 1; '%.*f', 1, 1.25; '%*d', NULL, 1; '%%'; '%'; '%d'; '%z', 1; 'a', 1; NULL, 1; '%p %P', JSON '[1]', JSON '{"a":[1]}' :>)
NET.HOST(<: 'https://user:pw@www.Example.com:80/a?b'; 'example.com/x'; '//a.b'; ''; 'mailto:a@b.c'; 'http://[::1]:80'; ' http://a.b ' :>)
NET.IP_TO_STRING(NET.<: IP_FROM_STRING; SAFE_IP_FROM_STRING :>(<: '10.0.0.1'; '0:0::1'; '::ffff:1.2.3.4'; '1.2.3'; '1.2.3.4/8' :>))
NET.IP_TRUNC(b'\xaa\xbb\xcc\xdd', 12), NET.IP_NET_MASK(4, 20), NET.IPV4_FROM_INT64(-1), NET.IPV4_TO_INT64(b'\x01\x02\x03\x04')
LOWER('ÀẞΣ aΣ. Σ ΑΣΑ')
FORMAT(<: '%'; '%z'; '%d' :>, NULL)
SELECT SAFE.REGEXP_CONTAINS(x, 'SELECT .') FROM UNNEST(['SELECT 1']) AS x
