"""Texts with a secret planted at each §, written apart from the masking rules. All values are made up.

A form that the rules have been taught no longer says how they do on new text. Write new ones to measure that.
"""

# A password that a person chose or a manager made.
PASSWORDS = {
    "env file": [
        "WORDPRESS_DB_USER=blog\nWORDPRESS_DB_PASSWORD=§\n",
        "MINIO_ROOT_USER=storage\r\nMINIO_ROOT_PASSWORD=§\r\n",
        "export BORG_PASSPHRASE='§'\n",
        "IMAP_PASS=§   # rotated in May\n",
        'ORACLE_PWD="§"\nORACLE_SID=FREE\n',
        "BASIC_AUTH=metrics:§\n",
    ],
    "YAML": [
        "spring:\n  rabbitmq:\n    username: orders\n    password: §\n",
        "elasticsearch.username: kibana\nelasticsearch.password: '§'\n",
        'services:\n  db:\n    environment:\n      - "COUCHDB_PASSWORD=§"\n',
        'connectors:\n- config:\n    bindDN: cn=reader\n    bindPW: "§"\n',
        "wifis:\n  wlan0:\n    access-points:\n      office:\n        password: '§'\n",
    ],
    "JSON": [
        '{"host": "files.example.com", "protocol": "sftp", "password": "§", "port": 22}',
        '{"http-basic": {"repo.example.com": {"username": "ci", "password": "§"}}}',
        '{"body": "{\\"email\\":\\"a@example.com\\",\\"newPassword\\":\\"§\\"}"}',
        '{"parameters": {"adminPassword": {"value": "§"}}}',
    ],
    "TOML, INI and XML": [
        "[pypi]\nusername = builder\npassword = §\n",
        '[[outputs.influxdb]]\n  username = "agent"\n  password = "§"\n',
        "systemProp.https.proxyPassword=§\n",
        "<security>\n  <user-name>app</user-name>\n  <password>§</password>\n</security>",
        "<property>\n  <name>javax.jdo.option.ConnectionPassword</name>\n  <value>§</value>\n</property>",
        'network={\n  ssid="office"\n  psk="§"\n}\n',
    ],
    "connection string": [
        "HTTPS_PROXY=http://worker:§@proxy.internal:3128\n",
        "jdbc:sqlserver://sql02:1433;databaseName=crm;user=web;password=§;encrypt=true",
        '"Redis": "cache.internal:6380,password=§,ssl=True"',
        "pgsql:host=db;dbname=crm;user=web;password=§",
        "OperationalError: cannot reach postgresql+asyncpg://web:§@db.internal/crm",
    ],
    "command": [
        "mariadb-dump -h db -u backup -p'§' crm | gzip > crm.sql.gz",
        "ldapsearch -x -D cn=admin -w '§' -b dc=example",
        "podman login quay.example.com --username ci --password '§'",
        "openssl pkcs12 -export -in cert.pem -passout pass:§ -out cert.p12",
        "clickhouse-client --user web --password '§' --query 'select 1'",
        "rabbitmqctl add_user orders '§'",
    ],
    "code": [
        "conn = pymysql.connect(host='db', user='web', passwd='§', db='crm')",
        "$cfg['Servers'][$i]['controlpass'] = '§';",
        'dataSource.setPassword("§");',
        'DriverManager.getConnection(url, "web", "§");',
    ],
    "tool output": [
        "     7→  user: crm\n     8→  password: §\n     9→  port: 5432\n",
        "./ops/.env.staging:SMTP_PASSWORD=§\n",
        "+++ b/settings.py\n@@ -9 +9 @@\n+EMAIL_HOST_PASSWORD = '§'\n",
        "A temporary password is generated for root@localhost: §\n",
    ],
}

# A key that a service issued, with no prefix to show whose it is.
KEYS = {
    "env file": [
        "AZURE_SPEECH_KEY=§\nAZURE_SPEECH_REGION=westeurope\n",
        "PUSHER_APP_SECRET=§\n",
        "CODECOV_TOKEN=§\n",
        'AIRFLOW__CORE__FERNET_KEY="§"\n',
        "OTEL_EXPORTER_OTLP_HEADERS=api-key=§\n",
        "NEW_RELIC_LICENSE=§\n",
    ],
    "YAML": [
        "production:\n  secret_key_base: §\n",
        "github.example.com:\n    user: ci\n    oauth_token: §\n",
        "gitlab:\n  runnerRegistrationToken: '§'\n",
        "registration_shared_secret: §\nreport_stats: false\n",
    ],
    "JSON": [
        '{"appId": "crm", "displayName": "ci", "clientSecret": "§"}',
        '{"mcpServers": {"search": {"env": {"SEARCH_API_KEY": "§"}}}}',
        '{"datacenter": "dc1", "encrypt": "§"}',
    ],
    "TOML, INI and XML": [
        '[[runners]]\n  name = "builder"\n  token = "§"\n',
        "[default]\naws_session_token = §\n",
        "[security]\nINTERNAL_TOKEN = §\nINSTALL_LOCK = true\n",
        '<string name="maps_api_key" translatable="false">§</string>',
    ],
    "connection string": [
        "HostName=hub.example.com;DeviceId=pump;SharedAccessKey=§",
        "wss://stream.example.com/v2?token=§&v=2",
        "url = https://x-access-token:§@git.example.com/crm.git",
    ],
    "headers": [
        "POST /v1/send HTTP/2\nx-postmark-server-token: §\ncontent-type: application/json\n",
        "Headers({'host': 'example.com', 'authorization': 'ApiKey §'})",
        "Cookie: lang=en; remember_token=§; tz=UTC\r\n",
        "DD-APPLICATION-KEY: §\n",
    ],
    "command": [
        "cloudflared tunnel run --token §",
        "tailscale up --authkey=§ --hostname=ci",
        "cargo login §",
    ],
    "code": [
        "cloud.config(cloud_name='crm', api_secret='§')",
        'const signingKey = "§"',
        'app.use(session({ secret: "§", resave: false }));',
    ],
    "tool output": [
        "Key         Value\n---         -----\ntoken       §\n",
        "Secret key : §\nStatus     : on\n",
    ],
}
