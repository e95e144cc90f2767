import pytest

from accel_sched.clients import cyborg, endpoints
from accel_sched.errors import BadInput, ServiceError
from tests.catalog.helpers import nova_conf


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


def test_a_cafile_in_the_services_section_is_enough(keystone, profiles):
    assert profiles(in_cyborg=f"cafile = {keystone.cafile}") == ["here"]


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


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
@pytest.mark.parametrize("line", ["cafile = {}", "insecure = true"])
def test_a_service_that_nobody_vouches_for_gets_no_token(keystone, elsewhere, profiles, line):
    with pytest.raises(ServiceError, match=r"accelerator.*CERTIFICATE_VERIFY_FAILED"):
        profiles(line.format(keystone.cafile))
    assert elsewhere.calls == []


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
