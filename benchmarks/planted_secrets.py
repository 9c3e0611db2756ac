"""Texts with a secret planted at each §, written after the masking rules. All values are made up.

A form that the rules have been taught no longer says how they do on new text. Write new ones to measure that.
"""

# A password that a person chose or a manager made.
PASSWORDS = {
    "env file": [
        "PAPERLESS_DBUSER=paperless\nPAPERLESS_DBPASS=§\n",
        "AIRFLOW__SMTP__SMTP_PASSWORD=§\r\nAIRFLOW__SMTP__SMTP_PORT=587\r\n",
        "export TF_VAR_rds_master_password='§'\n",
        'WEBPASSWORD="§"\n',
        "OPENSEARCH_INITIAL_ADMIN_PASSWORD=§ # first start only\n",
        "FTP_USERS=upload|§|/srv/upload\n",
    ],
    "YAML": [
        "shop:\n  outputs:\n    prod:\n      type: redshift\n      pass: §\n",
        "xpack.security.http.ssl.keystore.secure_password: '§'\n",
        "global:\n  smtp_auth_username: alerts\n  smtp_auth_password: §\n",
        "- mysql_user:\n    name: app\n    login_password: §\n",
        'wifis:\n  wlan0:\n    access-points:\n      office:\n        password: "§"\n',
        "healthcheck:\n  test: ['CMD', 'mysqladmin', 'ping', '-uroot', '-p§']\n",
    ],
    "JSON": [
        '{"sqltools.connections": [{"server": "db", "username": "app", "password": "§"}]}',
        '{"mcpServers": {"db": {"env": {"MYSQL_PASS": "§"}}}}',
        '{"attributes": {"engine": "postgres", "master_password": "§"}}',
        '{"key": "adminPassword", "value": "§", "enabled": true}',
        '{"smtp": {"auth": {"user": "bot", "pass": "§"}}}',
    ],
    "TOML, INI and XML": [
        "[database]\nDB_TYPE = postgres\nPASSWD = `§`\n",
        "DBUser=zabbix\nDBPassword=§\n",
        "MYAPP_UPLOAD_KEY_ALIAS=upload\nMYAPP_UPLOAD_KEY_PASSWORD=§\n",
        '<add name="Main" connectionString="Data Source=db;User ID=app;Password=§" />',
        "<server>\n  <id>releases</id>\n  <passphrase>§</passphrase>\n</server>",
        "authentication {\n  auth_type PASS\n  auth_pass §\n}\n",
        "[smtp.example.com]:587 bot@example.com:§\n",
    ],
    "connection string": [
        "mssql+pyodbc://app:§@db.example.com/shop?driver=ODBC+Driver+18",
        "MAILER_DSN=smtp://bot:§@smtp.example.com:587",
        "jdbc:snowflake://acct.example.com/?user=app&password=§&db=shop",
        "dbi:Pg:dbname=shop;host=db;user=app;password=§",
        "origin\thttps://me:§@git.example.com/shop.git (fetch)",
        "nats://worker:§@a.example.com:4222,nats://b.example.com:4222",
    ],
    "command": [
        "influx setup --username admin --password '§' --force",
        "aws rds create-db-instance --master-user-password '§' --engine postgres",
        "podman login -u ci -p '§' registry.example.com",
        "mariadb-dump -h db -u backup -p'§' shop > shop.sql",
        "security unlock-keychain -p '§' build.keychain",
        "wp user update admin --user_pass='§'",
        "grafana-cli admin reset-admin-password '§'",
        "etcdctl --user 'root:§' member list",
    ],
    "code": [
        'ssh.connect("host.example.com", username="me", password="§")',
        "$link = mysqli_connect('db', 'app', '§', 'shop');",
        "await page.fill('#password', '§');",
        'val options = MqttOptions().withPassword("§")',
        "Net::LDAP.new(auth: { method: :simple, username: dn, :password => '§' })",
        'req.SetBasicAuth("me", "§")',
    ],
    "tool output": [
        "+ export DB_PASSWORD='§'\n+ ./migrate.sh\n",
        "OperationalError: could not connect with {'user': 'app', 'password': '§'}\n",
        'Outputs:\n\nadmin_password = "§"\n',
        "Your login is admin / §\n",
    ],
}

# A key that a service made, with no prefix that shows whose it is.
KEYS = {
    "env file": [
        "CLOUDINARY_API_SECRET=§\n",
        "RAILS_MASTER_KEY=§\n",
        "AZURE_OPENAI_KEY='§'\n",
        "CODECOV_TOKEN=§\n",
        "AIRFLOW__CORE__FERNET_KEY=§\n",
        "PUSHER_APP_SECRET=§\n",
    ],
    "YAML": [
        'registration_shared_secret: "§"\n',
        "npmScopes:\n  shop:\n    npmAuthToken: §\n",
        "exporters:\n  otlp:\n    headers:\n      x-honeycomb-team: §\n",
    ],
    "JSON": [
        '{"token_type": "bearer", "refresh_token": "§", "expires_in": 3600}',
        '[{"keyName": "key1", "permissions": "FULL", "value": "§"}]',
    ],
    "TOML, INI and XML": [
        "[default]\nhost_base = store.example.com\nsecret_key = §\n",
        '[registries.shop]\ntoken = "§"\n',
        "<ClientSecret>§</ClientSecret>",
    ],
    "connection string": [
        "HostName=hub.example.com;DeviceId=pump;SharedAccessKey=§",
        "wss://stream.example.com/v2?access_token=§",
    ],
    "command": ["sonar-scanner -Dsonar.token=§", "dotnet nuget push shop.nupkg -k §"],
    "code": ["const token = jwt.sign(claims, '§');", "app.secret_key = '§'"],
    "headers": [
        "> X-Shopify-Access-Token: §\r\n> Accept: */*\r\n",
        "curl -H 'apikey: §' https://api.example.com/rest/v1/orders",
        "Proxy-Authorization: Basic §\r\n",
        "fetch(url, { headers: { 'x-functions-key': '§' } })",
    ],
}
