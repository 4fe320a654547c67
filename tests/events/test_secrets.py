import msgspec
import pytest

from lineage_sentinel.events.secrets import scrub
from tests.events.builders import DB, dataset, parse


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:hunter2@db:5432/x",
        "amqp://:a@b/hunter2@broker",
        "https://hunter2@git.example.com/repo",
        "jdbc:sqlserver://db;user=app;Password={a;hunter2};ssl=true",
        "jdbc:oracle:thin:app/hunter2@db",
        "host=db password='a hunter2' user=app",
        '{"database.password": "a \\" hunter2"}',
        '{"conf": "{\\"api_key\\": \\"hunter2\\"}"}',
        '{"name": "DB_PASSWORD", "value": "hunter2"}',
        "AWS_SECRET_ACCESS_KEY=hunter2",
        "Authorization: Basic hunter2",
        "https://store.example.com/x?sv=1&sig=hunter2",
        "create user app identified by 'hunter2'",
        "load --password hunter2",
        "login failed, user:app password:hunter2",
        "{db_password:hunter2}",
        "spark.jdbc.password:hunter2",
        "x-api-key:hunter2",
        "password : hunter2",
        "curl -sSu app:hunter2 https://api.example.com",
        "curl -u :hunter2 https://api.example.com",
        "https://maps.example.com/?q=x&amp;subscription-key=hunter2",
        f'{{"error": "bad key:\\n{"hunter2":x<43}="}}',
        "mysql -h db -uroot -phunter2 shop",
        "Command '['mysqldump', '-u', 'root', '-phunter2']' returned non-zero exit status 2",
        "mariadb -p'a hunter2' shop",
        "sshpass -p hunter2 ssh db",
        "redis-cli -h cache -a hunter2 ping",
        "curl -u app:hunter2 https://api.example.com",
        "curl -sS --user 'app:hunter2' https://api.example.com",
        "['curl', '-u', 'app:hunter2', 'https://api.example.com']",
        "['load', '--password', 'hunter2']",
        "GET https://maps.example.com/geocode?key=hunter2&q=x",
        "https://app.example.com/api/run?name=x&code=hunter2",
        "fs.azure.account.key.lake.dfs.core.windows.net=hunter2",
        '{"spark.hadoop.fs.azure.account.key.lake.blob.core.windows.net": "hunter2"}',
        f"the key {'hunter2+/Ab':x<86}== is not valid",
        "AIRFLOW__CORE__FERNET_KEY=hunter2",
        f"Fernet(b'{'hunter2-_Ab':x<43}=') failed",
        "https://hooks.slack.com/services/T0/B0/hunter2",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_struck_out(text):
    assert "hunter2" not in scrub(text)
    assert scrub(scrub(text)) == scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        "abfss://container@account.dfs.core.windows.net",
        "http://host:8080/users/a@example.com",
        "topic:top-secret:orders",
        "mysql -h db -P 3306 --port=3306 -p shop",
        "sort -u orders.csv",
        "beeline -u jdbc://db/shop",
        "Secret::new failed on the primary key=id",
        'password authentication failed for user "app"',
    ],
)
def test_other_text_is_left_alone(text):
    assert scrub(text) == text


def test_a_name_that_only_looks_like_prose_with_a_secret_is_kept():
    parsed = parse("COMPLETE", outputs=[dataset("password:resets")])
    assert parsed.outputs[0].name.name == "password:resets"


def test_no_secret_survives_in_an_event():
    uri = "postgres://app:hunter2@db:5432"
    parsed = parse(
        "FAIL",
        outputs=[dataset("t", uri, dataSource={"uri": uri})],
        run={"errorMessage": {"message": f"cannot reach {uri}"}, "config": {"x": "hunter2"}},
        job={"sql": {"query": "select 'hunter2'"}},
    )
    assert b"hunter2" not in msgspec.json.encode(parsed)
    assert parsed.outputs[0].name.namespace == DB


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ("duplicate key\nDETAIL:  Key (email)=(a@example.com) exists.", "duplicate key"),
        ("Key (email)=(a@example.com) exists.", "Key (email)=***"),
        ('invalid input syntax for type date: "Ann"', "invalid input syntax for type date: ***"),
        ("Traceback (most recent call last):\n  File x\nKeyError: 1", "KeyError: 1"),
        ("Database Error in model m (m)\n  no x\n  LINE 1", "Database Error in model m (m): no x"),
        ("x" * 400, "x" * 299 + "…"),
    ],
)
def test_an_error_keeps_its_cause_and_no_rows(message, kept):
    assert parse("FAIL", run={"errorMessage": {"message": message}}).error == kept
