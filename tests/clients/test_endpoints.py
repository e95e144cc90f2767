import json

import pytest

from accel_sched.clients import cyborg, endpoints
from accel_sched.errors import BadInput, ServiceError
from tests.catalog.helpers import nova_conf

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


@pytest.fixture
def keystone(tls_services):
    """And Cyborg, under the same authority."""
    started = tls_services()
    started.endpoints["accelerator"] = f"{started.url}/accelerator"
    started.add_profile("here", {})
    return started


@pytest.fixture
def elsewhere(tls_services, keystone):
    """Moves Cyborg under another authority."""
    started = tls_services()
    keystone.endpoints["accelerator"] = f"{started.url}/accelerator"
    started.add_profile("elsewhere", {})
    return started


@pytest.fixture
def profiles(keystone, tmp_path):
    def read(beside_credentials="", in_cyborg="", section="placement"):
        text = (
            f"[{section}]\n{keystone.credentials()}{beside_credentials}\n[cyborg]\n{in_cyborg}\n"
            f"[accel_sched]\nauth_section = {section}\n"
        )
        return list(cyborg.list_profiles(endpoints.service(nova_conf(tmp_path, text), "cyborg")))

    return read


@pytest.mark.parametrize("section", ["placement", "reader"])
def test_a_cafile_beside_the_credentials_is_enough(keystone, profiles, section):
    assert profiles(f"cafile = {keystone.cafile}", section=section) == ["here"]


@pytest.mark.parametrize("section", ["placement", "reader"])
@pytest.mark.parametrize("line", ["cafile = {}", "insecure = true"])
def test_a_services_section_cannot_vouch_for_who_gets_the_password(
    keystone, profiles, section, line
):
    with pytest.raises(ServiceError, match=r"identity.*CERTIFICATE_VERIFY_FAILED"):
        profiles(in_cyborg=line.format(keystone.cafile), section=section)
    assert keystone.calls == []


def test_nor_can_it_when_a_token_expires_as_the_service_is_looked_up(keystone, elsewhere, profiles):
    keystone.tokens_expire_at = "2000-01-01T00:00:00Z"
    assert profiles(f"cafile = {keystone.cafile}", f"cafile = {elsewhere.cafile}") == ["elsewhere"]


def test_each_client_certificate_is_shown_only_for_its_own_section(keystone, elsewhere, profiles):
    own, services = (f"cafile = {s.cafile}\ncertfile = {s.certfile}" for s in (keystone, elsewhere))
    assert profiles(own, services) == ["elsewhere"]
    assert [len(s.client_certificates) for s in (keystone, elsewhere)] == [1, 1]


def test_a_services_client_certificate_does_not_sign_in(keystone, profiles, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(keystone.cafile))
    assert profiles(in_cyborg=f"certfile = {keystone.certfile}") == ["here"]
    assert (len(keystone.calls), len(keystone.client_certificates)) == (2, 1)


def test_each_section_can_have_its_own_authority(keystone, elsewhere, profiles):
    assert profiles(f"cafile = {keystone.cafile}", f"cafile = {elsewhere.cafile}") == ["elsewhere"]


def test_the_usual_authorities_still_vouch_for_a_service(
    keystone, elsewhere, profiles, monkeypatch
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(elsewhere.cafile))
    assert profiles(f"cafile = {keystone.cafile}") == ["elsewhere"]


def test_a_services_own_cafile_is_all_that_it_trusts(keystone, tls_services, profiles):
    with pytest.raises(ServiceError, match=r"accelerator.*CERTIFICATE_VERIFY_FAILED"):
        profiles(f"cafile = {keystone.cafile}", f"cafile = {tls_services().cafile}")


@pytest.mark.parametrize(
    ("own", "services"),
    [("cafile = {}", ""), ("insecure = true", ""), ("cafile = {}", "insecure = true")],
)
def test_a_service_that_nobody_vouches_for_gets_no_token(
    keystone, elsewhere, profiles, own, services
):
    with pytest.raises(ServiceError, match=r"accelerator.*CERTIFICATE_VERIFY_FAILED"):
        profiles(own.format(keystone.cafile), services)
    assert elsewhere.calls == []


def test_it_gets_one_if_both_sections_are_insecure(elsewhere, profiles):
    assert profiles("insecure = true", "insecure = true") == ["elsewhere"]


def test_an_insecure_service_is_read_if_either_section_vouches_for_it(
    keystone, tls_services, profiles
):
    assert profiles(f"cafile = {keystone.cafile}", "insecure = true") == ["here"]
    other = tls_services()
    keystone.endpoints["accelerator"] = f"{other.url}/accelerator"
    assert (
        profiles(f"cafile = {keystone.cafile}", f"insecure = true\ncafile = {other.cafile}") == []
    )


@pytest.mark.parametrize(("verify", "signs_in"), [(True, False), (False, True)])
def test_the_password_of_a_commands_cloud_goes_by_that_clouds_settings_alone(
    keystone, cli, tmp_path, monkeypatch, verify, signs_in
):
    auth = {"auth_url": f"{keystone.url}/identity/v3", "user_id": "u", "password": "secret"}
    entry = {"auth_type": "v3password", "auth": {**auth, "project_id": "p"}, "verify": verify}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"ours": entry}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    sections = ("placement", "glance", "cyborg")
    (tmp_path / "nova.conf").write_text("".join(f"[{s}]\ninsecure = {verify}\n" for s in sections))
    cli("--os-cloud", "ours", "--config-file", tmp_path / "nova.conf", "audit")
    assert bool(keystone.calls) is signs_in


def test_an_insecure_service_does_not_expose_the_password(keystone, elsewhere, profiles):
    with pytest.raises(ServiceError, match=r"identity.*CERTIFICATE_VERIFY_FAILED"):
        profiles(f"cafile = {elsewhere.cafile}", "insecure = true")
    assert keystone.calls == []


def test_a_missing_cafile_is_named(profiles, tmp_path):
    with pytest.raises(BadInput, match=r"\[placement\] cafile: cannot read .*lost.pem"):
        profiles(f"cafile = {tmp_path}/lost.pem")


def test_a_token_that_is_refused_is_replaced(keystone, elsewhere, profiles):
    elsewhere.fault = 401
    with pytest.raises(ServiceError, match="answered 401"):
        profiles(f"cafile = {keystone.cafile}", f"cafile = {elsewhere.cafile}")
    assert len(keystone.calls) == 2


def test_an_auth_url_that_asks_for_a_token_is_an_error_and_no_deadlock(services, tmp_path):
    services.fault = 401
    text = "[placement]\n" + services.credentials().replace("v3password", "password")
    with pytest.raises(ServiceError, match="401"):
        endpoints.service(nova_conf(tmp_path, text), "cyborg").sign_in()
