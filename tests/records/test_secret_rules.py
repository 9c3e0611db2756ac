"""The built-in rules: what they mask, what they leave, and that they harm no JSON."""

import itertools
import json
import random
import time
from collections import OrderedDict, deque
from pathlib import PurePosixPath

import pytest

from context_time_machine.records.masking.redaction import MASK, Redactor
from context_time_machine.records.values.decoder import decode_value
from context_time_machine.records.values.encoder import encode_value
from context_time_machine.replay.player.secrets.known_secrets import KnownSecrets

# Each has a secret between « and ». All are made up.
MASKED = [
    "DB_PASSWORD=«c0rrectHorseBattery9»",
    "AWS_SECRET_ACCESS_KEY=«wJalrXUtnFEMI/K7MDENG/bPxRfiCYzq81mPlantd»",
    "JWT_SECRET=«9f8e7d6c5b4a39281706f5e4d3c2b1a0»\r\nPORT=80",
    "POSTGRES_PASSWORD=«postgres»",
    "DB_PASS=«p@ss;w0rd&x=1,(y)» # staging",
    "DB_PASSWORD=«aB3(x9$k!Q»",
    "DB_PASSWORD=«Summer(2024»",
    "DB_PASSWORD=«$uper5ecret!»",
    "DB_PASSWORD=«my_secret_password»",
    "DB_PASSWORD=«48151623»",
    "DB_PASSWORD=«пароль-секрет»",
    "EMAIL_PASSWORD=«abcd efgh ijkl mnop»",
    "SENDGRID_KEY=«q8Zr2LmX0vT5»",
    "API_KEY_STAGING=«q8Zr2LmX0vT5»",
    "SECRET_KEY_BASE=«q8Zr2LmX0vT5»",
    "AUTH_SALT=«q8Zr2LmX0vT5»",
    "SLACK_TOKEN=«q8Zr2LmX0vT5»",
    "export GITHUB_TOKEN='«q8Zr2LmX0vT5»'",
    'export PASSPHRASE="«correct horse battery staple»"',
    "PGPASSWORD=«hunter2» psql -h db",
    "ENV API_KEY «q8Zr2LmX0vT5»",
    "      - MYSQL_ROOT_PASSWORD=«rootpass»",
    "      POSTGRES_PASSWORD: «swordfish»",
    "password: «yamlS3cretValue42»",
    "password: «swordfish»  # change it",
    "password: «correct-horse-battery»",
    "password: '«Xy#1 z9 Q»'",
    "password: |\n  «q8Zr2LmX0vT5»\nuser: me",
    "password: ${DB_PASSWORD:-«q8Zr2LmX0vT5»}",
    "- name: DB_PASSWORD\n  value: «hunter2»",
    'env:\n- name: API_TOKEN\n  value: "«q8Zr2LmX0vT5»"',
    "kind: Secret\ndata:\n  url: «cG9zdGdyZXM6Ly9kYg==»\n  other: «c2Vjb25kMQ==»\ntype: Opaque",
    "client-key-data: «LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVk3»",
    '{"password": "«hunter2»", "user": "me"}',
    '{"password":"«a\\"b\\\\c1»","user":"me"}',
    '{"clientSecret":"«q8Zr2LmX0vT5»"}',
    '{"auth": "«dXNlcjpiYXNpY1MzY3JldDQy»"}',
    '{"name": "DB_PASSWORD", "value": "«hunter2»"}',
    "{'api_key': '«q8Zr2LmX0vT5»'}",
    '[db]\npassword     = "«hunter2»"',
    "[default]\naws_secret_access_key = «wJalrXUtnFEMI/K7MDENG/bPxRfiCYzq81mPlantd»",
    "password = «swordfish»",
    "spring.datasource.password=«hunter2»",
    "//registry.example.com/:_authToken=«q8Zr2LmX0vT5»",
    "<password>«hunter2»</password>",
    '<add key="ApiKey" value="«q8Zr2LmX0vT5»" />',
    '<Resource username="me" password="«hunter2»"/>',
    "Server=db;User Id=sa;Password=«Xy1&z,9!»;Encrypt=true",
    "Driver={ODBC};Uid=me;Pwd=«q8Zr2LmX0vT5»;",
    "AccountName=x;AccountKey=«q8Zr2LmX0vT5+a/b==»;EndpointSuffix=core",
    "host=db password=«swordfish» dbname=app",
    "jdbc:mysql://db/app?user=me&password=«hunter2»&ssl=true",
    "postgres://me:«p@ss#w0rd/1»@db:5432/app",
    "redis://:«hunter2»@cache:6379",
    "me:«hunter2»@tcp(db:3306)/app",
    "jdbc:oracle:thin:scott/«tiger99»@db:1521",
    "https://«9f8e7d6c5b4a39281706f5e4d3c2b1a0»@o1.ingest.example.com/2",
    "https://x.example.com/c?sv=2020&sig=«q8Zr2LmX0vT5q8Zr2LmX0vT5%3D»&se=1",
    "db:5432:app:me:«hunter2»",
    "machine example.com login me password «swordfish»",
    "API key: «q8Zr2LmX0v»",
    "| password | «hunter2» |",
    "password: !!str «swordfish»",
    "<Password><![CDATA[«hunter2»]]></Password>",
    '<property name="db.password">«hunter2»</property>',
    "Settings(password=SecretStr('«hunter2»'))",
    'get(url, auth=("me", "«q8Zr2LmX0vT5»"))',
    "echo «hunter2» | docker login -u me --password-stdin",
    "ansible_become_pass: '«correct-horse»'",
    '[{"ParameterKey": "DBMasterPassword", "ParameterValue": "«hunter2»"}]',
    '<meta-data android:name="com.example.API_KEY" android:value="«q8Zr2LmX0vT5»"/>',
    "WEBHOOK_HMAC=«q8Zr2LmX0vT5»",
    "Your new access token is:\n\n«q8Zr2LmX0vT5»\n",
    '{"adminPassword": {"value": "«hunter2»"}}',
    "<name>db.ConnectionPassword</name>\n  <value>«hunter2»</value>",
    '<string name="maps_api_key" translatable="false">«q8Zr2LmX0vT5»</string>',
    "requirepass «q8Zr2LmX0vT5»",
    "Authorization: Basic «dXNlcjpiYXNpY1MzY3JldDQy»",
    "> authorization: Token «q8Zr2LmX0vT5»\r\n> accept: */*",
    "X-Api-Key: «q8Zr2LmX0vT5»",
    "Cookie: theme=dark; sid=«q8Zr2LmX0vT5»",
    "Set-Cookie: session=«q8Zr2LmX0vT5»; Path=/; HttpOnly",
    "[('X-Auth-Token', '«q8Zr2LmX0vT5»')]",
    "curl -H 'X-Api-Key: «q8Zr2LmX0vT5»' https://example.com",
    "curl -s \\\n  -u me:«hunter2» https://example.com",
    "mysql -u root -p«hunter2» app",
    "sshpass -p '«hunter2»' ssh -p 2222 host",
    "docker login -u me -p «hunter2» registry",
    "redis-cli -h cache -a «hunter2» ping",
    "openssl rsa -passin pass:«hunter2»",
    "tool --password «swordfish» --verbose",
    "tool --api-key=«q8Zr2LmX0vT5» run",
    "aws configure set aws_secret_access_key «q8Zr2LmX0vT5»",
    'run(["mysql", "-p«hunter2»", "--token", "«q8Zr2LmX0vT5»"])',
    "CREATE USER me IDENTIFIED BY '«hunter2»';",
    "ALTER ROLE me WITH PASSWORD '«hunter2»';",
    "define('DB_PASSWORD', '«hunter2»');",
    "'password' => '«hunter2»',",
    'password: str = "«hunter2»"',
    'password := "«hunter2»"',
    'connect(user="me", password="«swordfish»")',
    'config["password"] = "«hunter2»"',
    'os.getenv("API_KEY", "«q8Zr2LmX0vT5»")',
    "SECRET_KEY = '«django-insecure-k(3#)x@$9=*^z!q»'",
    "     3\tDB_PASSWORD=«hunter2»\n     4→API_KEY=«q8Zr2LmX0vT5»",
    "config/.env:12:DB_PASSWORD=«hunter2»",
    "-password: «hunter2»\n+password: «hunter3»",
    "The password is «q8Zr2LmX0vT5».",
    "**Password:** `«q8Zr2LmX0vT5»`",
    'DB_PASSWORD="«q8Zr2LmX»',
    "DB_PASSWORD=«q8Zr2LmX0vT5»\nThen I typed «q8Zr2LmX0vT5» at the prompt.",
    "1\t«-----BEGIN RSA PRIVATE "
    + "KEY-----\n2\t"
    + "A1b2" * 16
    + "\n3\tAb==\n4\t-----END RSA PRIVATE KEY-----»",
    "https://hooks.example.com/services/T0123ABCD/B0123ABCD/«q8Zr2LmX0vT5q8Zr2LmX0vT5»",
    "DB_PASSWORD=«it's all m1ne»\nPORT=80",
    "  adminPassword: «a, b; c9 Zq»  # old",
    "DB_PASSWORD=«qzx»",
    '<add key="Smtp:Password" value="«sunshine»" />',
    '{"Name": "/prod/db/password", "Value": "«sunshine»"}',
    "jarsigner -keypass «sunshine» app.jar",
    "password    «blue-otter-lamp»\nusername    app",
    "password: '«it''s m1ne»'",
    "app/.env:DB_PASSWORD=«blue otter lamp»",
    "PGPASSWORD=«sunshine» psql shop",
    "SLACK_TOKEN=«hunter2»",
    "BASIC_AUTH=«admin:sunshine»",
    "DB_PASSWORD=${DB_PASSWORD:-«sunshine»}",
    "spring.datasource.password=${DB_PASS:«sunshine»}",
    "spring.datasource.password=«blue_otter»",
    "[pypi]\nusername = me\npassword = «blue_otter»",
    "  password: «my.dog.rex»",
    "cache:6380,password=«sunshine»,ssl=True",
    "Server=db;Password=«blue otter lamp»;Encrypt=true",
    "Uid=sa;Pwd={«a;b=c 9»};",
    "machine example.com\n  login me\n  password «Grüße»\n",
    "requirepass «sunshine»\nmasterauth «moonshine»",
    "| DB_PASSWORD | «sunshine» |",
    "args:\n  - --password\n  - «sunshine»",
    'variable "db_password" {\n  type    = string\n  default = "«sunshine»"\n}',
    "CREATE USER app WITH PASSWORD '«sunshine»';",
    'os.getenv("DB_PASSWORD", "«sunshine»")',
    'os.getenv("DB_PASSWORD") or "«sunshine»"',
    "process.env.DB_PASSWORD || '«48151623»'",
    'password: str = Field(default="«sunshine»")',
    'source.setPassword("«sunshine»");',
    '#define WIFI_PASSWORD "«blue otter»"',
    'char password[] = "«sunshine»";',
    'password <- "«sunshine»"',
    'smtp.login("me", "«sunshine»")',
    'HTTPBasicAuth("me", "«sunshine»")',
    'DriverManager.getConnection(url, "root", "«sunshine»");',
    "curl -u 'me:«blue otter»' https://example.com",
    "sqlplus scott/«tiger»@orcl",
    "echo «sunshine» | sudo -S ls",
    "echo 'root:«sunshine»' | chpasswd",
    "htpasswd -b .htpasswd me «sunshine»",
    "ssh-keygen -t ed25519 -N '«blue otter»'",
    "rabbitmqctl add_user app «sunshine»",
    "twine upload -u me -p «sunshine» dist/*",
    "vault login «q8Zr2LmX0vT5»",
    "cargo login «q8Zr2LmX0vT5»",
    'gh secret set DEPLOY --body "«sunshine»"',
    "\x1b[32mDB_PASSWORD\x1b[0m=«hunter2»\x1b[0m",
    "DB_PASSWORD=«sunshine»\nI typed «sunshine» in sunshine_app and /srv/sunshine.",
    "DB_USER=shopdb\nDB_PASSWORD=«shopdb»\nThe shopdb service is up.",
    '{"client_secret":"«+F5fwqVBpndbFeN4WpJcrOrQ=»"}',
    'header.Set("X-Api-Key", "«+m4sC34GDthnqqTy3qJwx22U=»")',
    "password: '«%q8Zr2LmX0vT5+»'",
    'smtp.login("me", "«-0b6Q-^hlEI»")',
    "REDISCLI_AUTH='«blue-otter-lamp»'",
    '{"user":"me","pass":"«sunshine»"}',
    "auth:\n  pass: «sunshine»\n  user: me",
    '{"db_password": {"sensitive": true, "type": "string", "value": "«hunter2»"}}',
    '{"passwords": ["«Maple2024!»", "«q8Zr2LmX0vT5»"], "user": "me"}',
    'API_KEYS = [\n    "«q8Zr2LmX0vT5»",\n    "«r7Yq1KlW9uS4»",\n]',
    "api_keys:\n  - «q8Zr2LmX0vT5»\n  - '«r7Yq1KlW9uS4»' # old\nport: 80",
    "API_KEYS=«q8Zr2LmX0vT5,r7Yq1KlW9uS4»",
    '{"Authorization": ["Basic «dXNlcjpiYXNpY1MzY3JldDQy»"]}',
    "X-Service-Key: «q8Zr2LmX0vT5»",
    "routing_key: «9f8e7d6c5b4a39281706f5e4d3c2b1a0»",
    "Unseal Key 1: «q8Zr2LmX0vT5»",
    "A temporary password is generated for root@localhost: «q8Zr2LmX0vT5»",
    "Password (admin): «hunter2»",
    "redis://:«6#SrtiQ8kAf»@cache:6379/0",
    "*:*:*:me:«hunter2»",
    "[smtp.example.com]:587 me@example.com:«hunter2»",
    "define( 'DB_PASSWORD', '«sunshine»' );",
    "sqlplus 'scott/«tiger»@orcl'",
    "openssl pkcs12 -export -passout 'pass:«sunshine»'",
    "curl -u «q8Zr2LmX0vT5q8Zr2LmX»: https://example.com",
    "etcdctl --user 'root:«sunshine»' member list",
    "security unlock-keychain -p «sunshine» build.keychain",
    "security add-generic-password -a me -w «sunshine»",
    "dotnet nuget push shop.nupkg -k «q8Zr2LmX0vT5»",
    "codecov -t «q8Zr2LmX0vT5» -f coverage.xml",
    "snmpwalk -v3 -a SHA -A «sunshine» -X «moonshine» router",
    "plink -pw «sunshine» me@host",
    "mosquitto_passwd -b users me «sunshine»",
    "wpa_passphrase office «sunshine»",
    "net use Z: //files/reports /user:me «sunshine»",
    "net user me «sunshine» /add",
    "mysqli_connect('db', 'app', '«sunshine»', 'shop');",
    'new PDO($dsn, "app", "«sunshine»");',
    "jwt.sign({id: 1, admin: true}, '«sunshine»', options)",
    'Fernet(b"«q8Zr2LmX0vT5»")',
    "page.fill('#password', '«sunshine»');",
    'page.get_by_label("Password").fill("«sunshine»")',
    "Array\n(\n    [user] => me\n    [password] => «hunter2»\n)",
    "map[Accept:[*/*] X-Auth-Token:[«q8Zr2LmX0vT5»]]",
    'signingKey := []byte("«q8Zr2LmX0vT5»")',
    'credential = AzureKeyCredential("«q8Zr2LmX0vT5»")',
    'public string AccessToken { get; set; } = "«q8Zr2LmX0vT5»";',
    'Options::new().username("me").password("«sunshine»");',
    'Authorization: Token token="«q8Zr2LmX0vT5»", version="1"',
    "conninfo = 'user=me password=''«hunter2»'' host=db'",
    '<wsse:Password Type="PasswordText">«sunshine»</wsse:Password>',
    'Content-Disposition: form-data; name="password"\r\n\r\n«sunshine»\r\n--edge',
    '{"type": "password", "value": "«sunshine»"}',
    "ldap_default_authtok = «hunter2»",
    'x-db-password: &shared "«sunshine»"',
    '{"password_confirmation": "«sunshine»", "replication_pw": "«moonshine»"}',
    "SecretID:    «6a1253d2-1785-24fd-91c2-f8e78c745511»",
    '"primaryKey": "«q8Zr2LmX0vT5q8Zr2LmX0vT5=»"',
    "sonar.login=«9f8e7d6c5b4a39281706f5e4d3c2b1a0»",
    "HEADERS=x-honeycomb-team=«q8Zr2LmX0vT5»",
    "lftp -u 'me,«sunshine»' sftp://example.com",
    *(
        f"{lead}mysql -u root -p«hunter2» shop"
        for lead in (
            *(
                "sudo -u me ",
                "env -i A=b ",
                "A='b c' /usr/bin/",
                "timeout 5 ",
                "cd x && ",
                "cat a | xargs -n 1 ",
            ),
            *(
                "docker exec -it -e A=b db ",
                "docker compose -f a.yml exec -T db ",
                "docker run --rm mysql:8 ",
            ),
            *("kubectl -n a exec db -c b -- ", "ssh -p 22 -t me@host ", 'ssh "$HOST" ', "sudo sh -c "),
            *("$ ", "me@host:~/shop$ ", "(venv) [me@host shop]# ", "PS C:\\shop> ", "  command: ", "RUN "),
            *(
                "ExecStart=/usr/bin/",
                "0 3 * * * root ",
                "me  12  0.0 pts/0 0:00 ",
                "  512  ",
                "+",
                "-",
                "\t@",
            ),
            *(
                "run.sh:12:",
                "run.sh:",
                "     3\t",
                "I'll connect with ",
                "if ! ",
                "find . -exec ",
                "- ",
                "# ",
            ),
            *("script:\n  - cd shop\n  - ", "rows=$(", "uv run ", "docker exec $(docker ps -q) ", "cd x \n"),
        )
    ),
    "sh -c 'exec mysql -e \"select 1;\" -p«hunter2»'",
    'os.system(f"mysql -h {host} -p«hunter2»")',
    'system("mysql -u " + user + " -p«hunter2»")',
    '"C:\\Program Files\\MySQL\\mysql.exe" -p«hunter2»',
    'line = "mysql -u " + user + " -p«hunter2»"',
    "<code>mysql -h `hostname` -P $(cat $(ls)) -p«hunter2» shop</code>",
    "C:\\shop>cmd /c mysql -p«hunter2»",
    'curl -d "{\\"a\\": 1}" https://example.com/a(1) -u me:«hunter2»',
    "retry 3 mysql -p«q8Zr2LmX0vT5»",
    '{"api_keys": {"«q8Zr2LmX0vT5q8Zr2LmX»": "alice"}}',
    "Run `mysql -p«hunter2»` first.",
    'curl -H "A: b; c" https://example.com/?a=1&b=2 -u me:«hunter2»',
    "curl -d '{\n  \"a\": 1\n}' -u me:«hunter2» https://example.com",
    "     1\tmysql -u root \\\n     2\t  -p«hunter2» shop",
    "mysql \\\n-p«hunter2»",
    "docker run --rm curlimages/curl https://example.com -u me:«hunter2»",
    "helm registry login example.com -p «hunter2»",
    'test: ["CMD", "mysqladmin", "ping", "-p«hunter2»"]',
    'test: ["CMD-SHELL", "redis-cli -a «hunter2» ping"]',
    'spawn("mysql", ["-u", user(), "-p«hunter2»"])',
    json.dumps({"args": ["-y", "srv", "--api-key", "«q8Zr2LmX0vT5»"]}, indent=2, ensure_ascii=False),
    json.dumps({"command": "redis-cli", "args": ["-a", "«hunter2»"]}, indent=2, ensure_ascii=False),
    json.dumps(["curl", "-u", "me:«hunter2»"], indent=2, ensure_ascii=False),
    'args:\n  - "--password"\n  - "«sunshine»"',
    "command:\n  - redis-cli\n  - -a\n  - «sunshine»\n",
    "command:\n- 'mysql'\n- '-p«sunshine»'\n",
    '7\t  "sqlcmd",\n8\t  "-P",  # the password\n9\t  "«sunshine»",',
    *(
        text.replace("§", "«q8Zr2LmX0vT5»", 1).replace("§", "«r7Yq1KlW9uS4»")
        for text in (
            "api_keys:  # rotate\n  # prod\n  - §  # it's new\n\n  - §\nbuild: a1b2c3d4e5",
            "api_keys:\n- §\n# - §\nbuild: a1b2c3d4e5",
            'API_KEYS: list[str] = [  # ours\n    "§",  # prod\n\n    # "§",\n]\nBUILD = "a1b2c3d4e5"',
            *('api_keys   = ["§" , "§"]', "api_keys: [§, §]", 'API_KEYS = ("§", "§")', 'API_KEYS=("§" "§")'),
            *('API_KEYS = {"§", "§"}', 'API_KEYS=\'["§","§"]\'', 'API_KEYS = frozenset({"§", "§"})'),
            *('apiKeys := []string{"§", "§"}', 'API_KEYS="§ §"', "api_keys: §, §", "api_keys =\n  §\n  §\n"),
            '+api_keys = [\n+  "§",\n-  "§",\n+]',
            "-api_keys:\n-  - §\n+  - §\n build: a1b2c3d4e5",
            'c.toml:3:api_keys = [\nc.toml-4-  "§",\nc.toml-5-  "§",\nd.py:9:build = "a1b2c3d4e5"',
            "c.yaml-3-api_keys:\nc.yaml:4:  - §\nc.yaml-5-build: a1b2c3d4e5",
            "     9\tapi_keys:\n    10\t\n    11\t  prod: §\n    12\tbuild: a1b2c3d4e5",
            "api_keys: {prod: §, test: [§]}",
            '{"api_keys": {"prod": "§", "key_id": "a1b2c3d4e5"}, "build": "a1b2c3d4e5"}',
            "api_keys:\n  - name: a1b2c3d4e5\n    created: 2024-01-01T10:00:00Z\n    value: §",
            '[api_keys]\nprod = "§"\n\ntest = §\n[build]\nlast = "a1b2c3d4e5"',
            '[shop.passwords]\nalice = "§"',
            '"password":\n  "§"',
        )
    ),
    'DB_PASSWORD = (\n    "«sunshine»"\n)',
    'OPENAI_KEYS = ["«q8Zr2LmX0vT5q8Zr2LmX0vT5»"]',
    "DB_PASSWORD=«Xk3q\\nvTq9LmZ2w»\nPORT=80",
    "PORT=80\nexport DB_PASSWORD=«Xk3q\\tvTq\\n9LmZ2w»",
    'write("DB_PASSWORD=«hunter2»\\nready")',
    "printf 'DB_PASSWORD=«hunter2»\\nready'",
    "DB_PASSWORD=«hunter2»\\nPORT=80",
    "API_KEYS=«q8Zr2LmX0vT5,r7Yq1KlW9uS4»\nI will try «r7Yq1KlW9uS4» next.",
    "API_KEYS=«prod:q8Zr2LmX0vT5;test:r7Yq1KlW9uS4»\nI will try «q8Zr2LmX0vT5» for prod.",
    "postgres://me:«Xk3%40vTq9Lm»@db\nI will try «Xk3@vTq9Lm» next.",
    "Authorization: Basic «dXNlcjpiYXNpY1MzY3JldDQy»\nThat is user and «basicS3cret42».",
    "DB_PASSWORD=«q8Zr2LmX0vT5»...",
    "DB_PASSWORD=«q8Zr2LmX0vT5»...[truncated]",
    '{"api_key": "«q8Zr2LmX0vT5»…"}',
    "DB_PASSWORD='«q8Zr2LmX0vT5***z9»'",
    "test: [CMD, redis-cli, -a, «q8Zr2LmX0vT5,» ping]",
    *(f"use «{prefix}{'q8Zr2LmX0vT5' * 3}» here" for prefix in ("npm_", "tvly-", "whsec_", "hvs.", "gldt-")),
]

READABLE = [
    "connect(\n    password=from_prompt\n)",
    "rows = [first]\npassword = from_prompt",
    "  password: form.fields.password",
    "    password: str | None = None",
    "    api_key: The key, 32 bytes long",
    'FIELDS = ("password", "nickname")',
    'f"Uid={user};Pwd={password};"',
    "smtp.login(user, password)",
    "vault login -method=oidc",
    "htpasswd -c .htpasswd someone",
    "password reset",
    "USE_AUTH=true",
    'x={accessToken:i||""}',
    "password = read_password()",
    "password = getpass.getpass('Password: ')",
    'password = input("Password: ") or input("Again: ")',
    "password = self.password",
    "self.password = password",
    "password = new_password",
    "password = password1",
    "connect(user=user, password=given)",
    "connect(password=database_password)",
    "def login(password: str, token: Optional[str] = None):",
    "token: str",
    "    password: SecretStr",
    "  password: string;",
    "  apiKey: process.env.API_KEY,",
    "    password: The user's password.",
    "    api_key: key for the service",
    'api_key=os.environ["X"]',
    "API_KEY=os.getenv('API_KEY')",
    "SECRET_KEY=settings.SECRET_KEY,",
    "password = models.CharField(max_length=128)",
    "secret = base64.b64decode(raw)",
    "$password = $_POST['password'];",
    "password: &str,",
    "if not password:\n    retry_count2=1\n",
    "password:\n  minLength8:\n",
    "max_tokens: 4096",
    "MAX_TOKEN=4096",
    '{"prompt_tokens": 12, "token": 123456789, "password": null}',
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=$DB_PASSWORD",
    "DB_PASSWORD=$(cat /run/secrets/db)",
    "DB_PASSWORD=\nDB_HOST=db1.internal",
    "DB_PASSWORD_FILE=/run/secrets/db_password",
    "PWD=/home/me/project2",
    "API_KEY=your-api-key-here",
    "API_KEY=<key>",
    "password: ${{ secrets.DB_PASSWORD }}",
    "password: '{{ vault_password }}'",
    "password: ********",
    'f"password={password}"',
    '"password=" + password + "&user=" + user',
    '{"a":"password=","b":"x1y2z3"}',
    '{"password": {"type": "string", "description": "The password"}, "required": ["password", "user2"]}',
    '{"password": "Password", "api_key": "Your key for the service"}',
    'API_KEY = "OPENAI_API_KEY"',
    '{"next_page_token": "q8Zr2LmX0vT5q8Zr2LmX0vT5", "NextToken": "q8Zr2LmX0vT5q8Zr2LmX0vT5"}',
    "https://example.com/list?page_token=q8Zr2LmX0vT5q8Zr2LmX0vT5",
    '{"prompt_cache_key": "q8Zr2LmX0vT5q8Zr2LmX0vT5", "public_key": "q8Zr2LmX0vT5q8Zr2LmX0vT5"}',
    '{"key": "PROJ-1234", "Key": "2024/01/report-0123456789abcdef.csv"}',
    'eos_token="<|endoftext|>"',
    "sorted(rows, key=lambda row: row[0])",
    "--- PASS: TestDecodeUTF8 (0.00s)",
    "secretName: tls-cert-2024",
    "credentials: 'same-origin'",
    "Authorization: Bearer $TOKEN",
    "Authorization: Bearer <token>",
    "postgres://user:${PASSWORD}@db/app",
    "https://example.com:8443/users?email=me@example.com",
    "git@example.com:me/project.git, ssh://git@example.com/project",
    "mkdir -p build2 && docker run -p 8080:80 image && mysql -p app",
    "docker login --password-stdin registry2.example.com",
    "Enter your password: then press Enter",
    "The password is incorrect, and the token is 3 days old.",
    "docker run -v $PWD:/src node",
    "docker build --secret id=npmrc,src=.npmrc .",
    "pg_dump --no-password orders",
    "password_encryption = scram-sha-256",
    "password:  24 bytes",
    "failed to refresh token: context deadline exceeded",
    '"password="+user_password+"&user="+user',
    '{"pass": "inline", "took": 3}',
    'API_KEYS = ["openai", "anthropic"]',
    "'password' => ['required', 'min:8'],",
    "secrets:\n  - db_password\n  - name: tls-cert-2024",
    '{"tokens": ["Hello", "world"], "input_tokens": 12345678}',
    "routing_key: orders.created",
    "X-Idempotency-Key: q8Zr2LmX0vT5",
    "[sudo] password for me: Reading package lists",
    "docker build -t shop2 . && security find-generic-password -w -s shop2",
    "jwt.decode(token, key, algorithms=['HS256'])",
    "page.fill('#name', 'someone2')",
    "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?required}",
    "postgresql://USER:PASSWORD@HOST:PORT/DBNAME",
    "'password' => 'required|min:12|confirmed',",
    'get_secret_value(SecretId="prod/shop/db")',
    '{"primaryKey": "order_id", "type": "password", "name": "pin"}',
    "API_KEY=abc123...",
    "password: something-long-and...",
    "a={password:e.target.value,key:n};function t(e){return{token:e}}",
    "find mysql -type f -print",
    "sudo find /var/lib/mysql -print",
    'sh -c "find mysql -print"',
    'find "mysql" -print',
    'run(["find", "mysql", "-print"])',
    "command:\n  - find\n  - mysql\n  - -print",
    "script:\n  - mysql shop\n  - find . -print",
    "mysql shop < $(find . -print)",
    "docker run --name mongo -p 27017:27017 mongo",
    'docker run -v "$(pwd)":/src --name mysql -p3306 mysql',
    "docker exec mysql find / -print",
    "docker run mysql find / -print",
    "docker compose -f mysql.yml -p myproject up",
    "ssh mysql find / -print",
    "gcc mysql.c -pthread",
    "ssh login.example.com -p 2222",
    "pytest tests/login -p no:cacheprovider",
    "cargo test login -p my-server",
    "docker compose run login -p my-server",
    "git log login.py -p HEAD~3",
    "git log -- mysql -patch",
    "git log mongo -p a1b2c3d",
    "grep -r zip -P 'foo[0-9]+'",
    'args:\n  - "--password"\n  - "--verbose"',
    '["--password", "--verbose"]',
    'API_KEYS = ["OPENAI_API_KEY", "AZURE_KEY_2", getenv("gpt4o-2024a")]',
    'password = (\n    settings["database2"] or read("db-pass")\n)',
    "for key in api_keys:\n    seen = 'a1b2c3d4e5'",
    "api_keys:\n  region: us-east-1a\n  rotated: 2024-01-01T10:00:00Z",
    "auth:\n  client: a1b2c3d4e5f6a7b8c9d0",
    '{"a": "api_keys = [", "b": "a1b2c3d4e5"}',
    '{"a": "api_keys:\\n  - none", "b": "a1b2c3d4e5"}',
]

WRAPPINGS = [str, lambda text: json.dumps({"output": text}), lambda text: json.dumps([json.dumps([text])])]


def masked(text):
    """Through JSON, as nearly all text goes."""
    return json.loads(Redactor(b"key").mask_json(json.dumps(text).encode()))


def unwrapped(text, depth):
    for _ in range(depth):
        text = json.loads(text)
        text = text["output"] if isinstance(text, dict) else text[0]
    return text


@pytest.mark.parametrize("marked", MASKED)
def test_the_secret_is_masked_and_nothing_else(marked):
    text = marked.replace("«", "").replace("»", "")
    expected = "M".join(piece.rpartition("»")[2] for piece in marked.split("«"))
    for depth, wrap in enumerate(WRAPPINGS):
        once = masked(wrap(text))
        assert MASK.sub("M", unwrapped(once, depth)) == expected
        assert masked(once) == once


@pytest.mark.parametrize("text", READABLE)
def test_text_that_only_names_a_secret_stays_readable(text):
    for wrap in WRAPPINGS:
        assert masked(wrap(text)) == wrap(text)


@pytest.mark.parametrize(
    "value",
    [
        {"input": {"db_password": "«»", "user": "me"}},
        {"headers": {"Authorization": "Basic «»", "Cookie": "theme=dark; sid=«»"}},
        [{"name": "API_KEY", "value": "«»"}],
        {"adminPassword": {"value": "«»"}},
        [["X-Api-Key", "«»"]],
        ["mysql", "-u", "me", "-p«»"],
        ["tool", "--token", "«»", "kept"],
        {"passwords": ["«»", "«»"], "user": "me"},
        {"X-Api-Key": ["«»"]},
        {"type": "password", "value": "«»"},
        ["It is «»", "API_KEY=«»"],
        {"db_password": {"sensitive": True, "type": ["list", "string"], "value": "«»"}, "a": "a1b2c3d4e5"},
        {"api_keys": {"prod": "«»", "old": [1, {"id": "a1b2c3d4e5", "value": "«»"}]}, "a": ["a1b2c3d4e5"]},
        {"password": {"type": "string", "description": "a1b2c3d4e5", "format": "sha512crypt"}},
    ],
    ids=json.dumps,
)
def test_a_field_is_known_by_the_strings_before_it(value):
    template = json.dumps(value, ensure_ascii=False)
    document = Redactor(b"key").mask_json(template.replace("«»", "q8Zr2LmX0vT5").encode())
    assert MASK.sub("«»", document.decode()) == template


@pytest.mark.parametrize(
    "value",
    [
        {"api_keys": ("q8Zr2LmX0vT5",)},
        {"api_keys": {"q8Zr2LmX0vT5"}},
        {"api_keys": deque([b"q8Zr2LmX0vT5"])},
        {"api_keys": OrderedDict(prod="q8Zr2LmX0vT5")},
        {"api_keys": {1: "q8Zr2LmX0vT5"}},
        {"password": b"q8Zr2LmX0vT5", "secret_key": PurePosixPath("a1b2c3d4e5")},
        {"password": bytearray(b"q8Zr2LmX0vT5")},
    ],
    ids=repr,
)
def test_a_field_keeps_its_name_behind_the_value_codec(value):
    known_secrets = KnownSecrets()
    stored = known_secrets.mask_json(json.dumps(encode_value(value, known_secrets)).encode())
    assert b"q8Zr2LmX0vT5" not in stored
    assert len(set(MASK.findall(stored.decode()))) == 1
    assert repr(decode_value(known_secrets.reveal_value(json.loads(stored)))) == repr(value)


@pytest.mark.parametrize(
    ("setting", "repeated"),
    [("q8Zr2LmX0vT5,r7Yq1KlW9uS4", "r7Yq1KlW9uS4"), ("postgres://me:Xk3%40vTq9Lm@db", "Xk3@vTq9Lm")],
)
def test_a_part_or_a_decoded_form_of_a_secret_can_be_put_back(setting, repeated, monkeypatch):
    recording = KnownSecrets()
    recording.mask(f"API_KEYS={setting}")
    monkeypatch.setenv("API_KEYS", setting)
    assert MASK.fullmatch(mask := recording.mask(repeated))
    assert KnownSecrets().reveal(mask) == repeated


@pytest.mark.parametrize("depth", range(3))
def test_a_number_is_masked_as_valid_json_and_can_be_put_back(depth):
    value = {"password": 48151623, "max_tokens": 4096, "api_key": 98765432}
    for _ in range(depth):
        value = [json.dumps(value)]
    known_secrets, document = KnownSecrets(), json.dumps(value).encode()
    stored = known_secrets.mask_json(document)
    assert known_secrets.mask_json(stored) == stored
    assert (
        json.loads(known_secrets.reveal_json(stored))
        == known_secrets.reveal_value(json.loads(stored))
        == value
    )
    inner = json.loads(MASK.sub("M", stored.decode()))
    for _ in range(depth):
        inner = json.loads(inner[0])
    assert inner == {"password": "M (number)", "max_tokens": 4096, "api_key": "M (number)"}


def test_a_field_named_pass_is_a_password_only_beside_a_user():
    login, step = masked([{"user": "me", "pass": "sunshine"}, {"stage": "build", "pass": "inline"}])
    assert MASK.fullmatch(login["pass"])
    assert step["pass"] == "inline"


def test_a_generated_secret_in_quotes_is_masked_whatever_sign_it_starts_or_ends_with():
    for first, last in itertools.product("+/=-_.%;!#^", repeat=2):
        for template in ('{{"api_key": "{}"}}', "password = '{}'", 'smtp.login("me", "{}")'):
            assert "q8Zr2LmX" not in masked(template.format(f"{first}q8Zr2LmX0v&T5{last}"))


def test_a_plain_word_as_a_password_never_masks_the_name_of_a_field_or_a_tool():
    value = ["DB_PASSWORD=weather", {"weather": "weather"}]
    assert masked(value)[1] == value[1]


def test_signed_fields_keep_every_byte():
    blob = "q8Zr2LmX0vT5/key=q8Zr2LmX0vT5q8Zr2LmX0vT5+password=q8Zr2LmX0vT5"
    fields = ("signature", "thought_signature", "thoughtSignature", "encrypted_content", "data")
    document = json.dumps({"type": "redacted_thinking"} | dict.fromkeys(fields, blob)).encode()
    assert Redactor(b"key").mask_json(document) == document


def test_a_common_word_as_a_password_is_masked_only_in_its_place():
    assert MASK.sub("M", masked("DB_PASSWORD=postgres\nimage: postgres")) == "DB_PASSWORD=M\nimage: postgres"


def test_json_inside_a_string_keeps_its_structure():
    rng = random.Random(0)
    pieces = [
        *("password", "API_KEY", "Cookie", "mysql -p", "curl -u a:", "://a:", "@h", "<password>", "</a>"),
        *("api_keys=[", "api_keys:\n - ", "[api_keys]\n", "#"),
        *(
            "=",
            ": ",
            '"',
            "'",
            "`",
            "\\",
            "\n",
            " ",
            ",",
            "}",
            "q8Zr2LmX0vT5",
            "é",
            "a=",
            "BY '",
            "IDENTIFIED ",
        ),
    ]
    for _ in range(2000):
        strings = ["".join(rng.choices(pieces, k=rng.randint(0, 7))) for _ in range(4)]
        value = {"a": strings[0], "password": strings[1], "b": [strings[2], 1, strings[3]]}
        text = json.dumps(value, separators=rng.choice([(",", ":"), (", ", ": ")]))
        result = json.loads(masked(text))
        assert list(result) == list(value) and result["b"][1] == 1, text


@pytest.mark.parametrize(
    "unit",
    [
        *("key=", "password=", 'password="', "password: a ", "<password>", "pass", "sk-", "-eyJ", "://a:b@"),
        *(" -p", "mysql -pa ", "\\", "Cookie: a=b; ", "-----BEGIN PRIVATE KEY-----", "kind: Secret\ndata:\n"),
        *("A1b2+/", "password=Xy1[masked:0123456789ab] sk-A1b2C3d4E5f6G7h8I9 ", "password=a(", "token "),
        *(
            'api_keys=["a",',
            "secrets:\n- a\n",
            "password for ",
            ".login(a,",
            ".fill(password",
            "net use /user:",
            '"api_keys=[",',
            "[api_keys]\n",
            "api_keys: a1b2c3d4e5 ",
            '"mysql",\n"--verbose",\n"-pa1b2",',
        ),
    ],
)
def test_hostile_text_takes_linear_time(unit):
    def seconds(length):
        started = time.process_time()
        Redactor(b"key").mask(unit * (length // len(unit)))
        return time.process_time() - started

    # Eight times the text: 64 times as long, if it were quadratic.
    assert seconds(40_000) < 24 * seconds(5_000) + 0.05
