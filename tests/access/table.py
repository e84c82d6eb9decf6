"""Who may do what. Every object named here belongs to the team `vision`; the outsider leads another team.

A cell is a status, or `in` for a redirect to the sign-in page. With `*` the request writes to the database, and without
it writes nothing. With `+` the answer must show a planted name. A word after the address names one of dataset.bodies.
A row with 426 is a WebSocket's, and is also tried with a real handshake.
"""

from dataclasses import dataclass

PEOPLE = ("anonymous", "outsider", "teammate", "owner", "lead", "admin")

_ROUTES = """
GET    /livez                                                200   200   200   200   200   200
GET    /healthz                                              200   200   200   200   200   200
GET    /readyz                                               503   503   503   503   503   503
GET    /metrics                                              401   401   401   401   401   200
GET    /client/requirements.txt                              200   200   200   200   200   200
GET    /client/{wheel}                                       200   200   200   200   200   200

GET    /accounts/login/                                      200   302   302   302   302   302
POST   /accounts/login/ password                             302*  302   302   302   302   302
GET    /accounts/logout/                                     in    200   200   200   200   200
POST   /accounts/logout/                                     in    in*   in*   in*   in*   in*
GET    /accounts/password/                                   in    200   200   200   200   200
POST   /accounts/password/ new_password                      in    302*  302*  302*  302*  302*
GET    /accounts/email/                                      in    200   200   200   200   200
POST   /accounts/email/ address                              in    302*  302*  302*  302*  302*
GET    /accounts/oidc/                                       404   404   404   404   404   404
GET    /accounts/oidc/callback/                              404   404   404   404   404   404
GET    /accounts/tokens/                                     in    200   200   200+  200   200
POST   /accounts/tokens/ token                               in    200*  200*  200*  200*  200*
POST   /accounts/tokens/{token}/revoke/                      in    404   404   302*  404   404

GET    /                                                     in    200   200   200+  200   200+
GET    /?live=once                                           in    200   200   200+  200   200+
GET    /jobs/                                                in    200   200+  200+  200+  200+
GET    /jobs/?live=once                                      in    200   200+  200+  200+  200+
GET    /jobs/?team=vision&sweep={sweep}                      in    200   200+  200+  200+  200+
GET    /jobs/?search={job}                                   in    200   200+  200+  200+  200+
GET    /jobs/new/                                            in    200   200+  200+  200+  200+
GET    /jobs/new/?from={job}                                 in    404   200+  200+  200+  200+
GET    /jobs/new/?template={template}                        in    404   200+  200+  200+  200+
POST   /jobs/new/ form                                       in    200   302*  302*  302*  302*
POST   /jobs/new/preview/ form                               in    200   200   200   200   200
POST   /jobs/new/export/ form                                in    200   200   200   200   200
POST   /jobs/new/template/ form                              in    200   200*  200*  200*  200*
GET    /jobs/import/                                         in    200   200   200   200   200
POST   /jobs/import/ pasted                                  in    200   200+  200+  200+  200+
POST   /jobs/cancel/ ticked                                  in    302   302   302*  302*  302*
GET    /jobs/compare/?job={job}&job={ended}                  in    200   200+  200+  200+  200+
GET    /jobs/compare/?job={job}&job={ended}&live=once        in    200   200+  200+  200+  200+
POST   /jobs/compare/ ticked                                 in    302   302   302   302   302
GET    /jobs/{job}/                                          in    404   200+  200+  200+  200+
GET    /jobs/{job}/?live=once                                in    404   200+  200+  200+  200+
GET    /jobs/{job}/log/?before=999999999                     in    404   200+  200+  200+  200+
GET    /jobs/{job}/attempts/                                 in    404   200+  200+  200+  200+
GET    /jobs/{job}/attempts/?live=once                       in    404   200+  200+  200+  200+
GET    /jobs/{job}/utilization/                              in    404   200+  200+  200+  200+
GET    /jobs/{job}/utilization/?live=once                    in    404   200+  200+  200+  200+
GET    /jobs/{job}/stacks/                                   in    404   200+  200+  200+  200+
GET    /jobs/{job}/stacks/?live=once                         in    404   200+  200+  200+  200+
POST   /jobs/{job}/stacks/take/                              in    404   403   302*  302*  302*
GET    /jobs/{job}/terminal/                                 in    404   200+  200+  200+  200+
GET    /jobs/{job}/terminal/?live=once                       in    404   200+  200+  200+  200+
POST   /jobs/{job}/access/ reason                            in    404   403   403   403   302*
GET    /jobs/{job}/spec/                                     in    404   200+  200+  200+  200+
GET    /jobs/{job}/spec/?live=once                           in    404   200+  200+  200+  200+
GET    /jobs/{job}/code/                                     in    404   200+  200+  200+  200+
GET    /jobs/{job}/code/?live=once                           in    404   200+  200+  200+  200+
GET    /jobs/{job}/code/?base={ended}                        in    404   200+  200+  200+  200+
GET    /jobs/{job}/outputs/                                  in    404   200+  200+  200+  200+
GET    /jobs/{job}/outputs/?live=once                        in    404   200+  200+  200+  200+
GET    /jobs/{job}/outputs/list/                             in    404   200+  200+  200+  200+
GET    /jobs/{job}/ports/                                    in    404   200+  200+  200+  200+
GET    /jobs/{job}/ports/?live=once                          in    404   200+  200+  200+  200+
GET    /jobs/{job}/ports/open/?replica=worker-0&port=8888    in    404   403   302   403   403
GET    /sites/{job}-worker-0-8888/                           in    404   403   302   403   403
POST   /jobs/{job}/cancel/                                   in    404   403   302*  302*  302*
POST   /jobs/{ended}/retry/                                  in    404   302*  302*  302*  302*
POST   /jobs/{job}/resize/ workers                           in    404   403   302*  302*  302*
POST   /jobs/{job}/update/ renamed                           in    404   403   302*  302*  302*
GET    /jobs/{job}/jupyter/                                  in    404   403   200+  403   403
GET    /sessions/new/                                        in    200   200   200   200   200
POST   /tensorboards/ ticked                                 in    200   200+  200+  200+  200+
GET    /tensorboards/{tensorboard}/                          in    404   404   200+  404   404
GET    /queue/                                               in    200   200+  200+  200+  200+
GET    /queue/?live=once                                     in    200   200+  200+  200+  200+
GET    /queue/?team=vision                                   in    404   200+  200+  200+  200+
GET    /sweeps/{sweep}/                                      in    404   200+  200+  200+  200+
GET    /sweeps/{sweep}/?live=once                            in    404   200+  200+  200+  200+
POST   /sweeps/{sweep}/cancel/                               in    404   403   302*  302*  302*
GET    /teams/                                               in    302   302   302   302   200
GET    /teams/vision/                                        in    404   200+  200+  200+  200+
POST   /teams/vision/members/ newcomer                       in    404   403   403   302*  302*
POST   /teams/vision/members/{teammate}/ promote             in    404   403   403   302*  302*
POST   /teams/vision/members/{teammate}/ remove              in    404   403   403   302*  302*
POST   /teams/speech/members/{teammate}/ remove              in    302   404   404   404   302
POST   /teams/vision/secrets/ secret                         in    404   200*  200*  200*  200*
POST   /teams/vision/secrets/{secret}/delete/                in    404   302*  302*  302*  302*
POST   /teams/vision/secrets/{personal}/delete/              in    404   302   302*  302   302
POST   /teams/speech/secrets/{secret}/delete/                in    302   404   404   404   302
POST   /teams/vision/templates/{template}/delete/            in    404   302*  302*  302*  302*
POST   /teams/speech/templates/{template}/delete/            in    302   404   404   404   302
GET    /usage/                                               in    200   200   200   200   200
GET    /usage/efficiency/                                    in    200   200   200   200   200+
GET    /usage/efficiency/?team=vision                        in    404   200   200   200   200+
GET    /usage/efficiency/?pool=classified-cluster/a100       in    403   403   403   403   200+
GET    /usage/?team=vision                                   in    404   200   200   200   200
GET    /clusters/                                            in    200   200+  200+  200+  200+
GET    /clusters/?live=once                                  in    200   200+  200+  200+  200+

GET    /api/schema/                                          200   200   200   200   200   200
GET    /api/docs/                                            200   200   200   200   200   200
GET    /api/nowhere/                                         404   404   404   404   404   404
GET    /api/v1/me/                                           401   200   200   200   200   200
GET    /api/v1/jobs/                                         401   200   200+  200+  200+  200+
GET    /api/v1/jobs/?team=vision&sweep={sweep}               401   200   200+  200+  200+  200+
POST   /api/v1/jobs/ spec                                    401   400   201*  201*  201*  201*
POST   /api/v1/jobs/preview/ spec                            401   400   200   200   200   200
POST   /api/v1/jobs/preview/ with_personal_secret            401   400   400   200   400   400
POST   /api/v1/jobs/import/ tfjob                            401   200   200   200   200   200
GET    /api/v1/jobs/{job}/                                   401   404   200+  200+  200+  200+
POST   /api/v1/jobs/{job}/cancel/                            401   404   403   200*  200*  200*
POST   /api/v1/jobs/{ended}/retry/                           401   404   201*  201*  201*  201*
POST   /api/v1/jobs/{job}/resize/ workers                    401   404   403   200*  200*  200*
GET    /api/v1/jobs/{job}/exec/                              401   404   403   426   403   403
GET    /api/v1/jobs/{job}/tunnel/?port=8888                  401   404   403   426   403   403
GET    /api/v1/jobs/{job}/ssh/                               401   404   403   426   403   403
POST   /api/v1/jobs/{job}/access/ reason                     401   404   403   403   403   201*
PATCH  /api/v1/jobs/{job}/ renamed                           401   404   403   200*  200*  200*
GET    /api/v1/jobs/{job}/events/                            401   404   200   200   200   200
GET    /api/v1/jobs/{job}/stream/                            401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/logs/                              401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/logs/?follow=true                  401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/logs/search/?text=line             401   404   200+  200+  200+  200+
GET    /api/v1/jobs/compare/?job={job}&job={ended}           401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/metrics/                           401   404   200   200   200   200
GET    /api/v1/jobs/{job}/utilization/                       401   404   200   200   200   200
GET    /api/v1/jobs/{job}/stacks/                            401   404   200+  200+  200+  200+
POST   /api/v1/jobs/{job}/stacks/                            401   404   403   200*  200*  200*
GET    /api/v1/jobs/{job}/code/                              401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/code.tar.gz                        401   404   200   200   200   200
GET    /api/v1/jobs/{job}/code/train.py                      401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/diff/?base={ended}                 401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/outputs/                           401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/outputs.tar                        401   404   200+  200+  200+  200+
GET    /api/v1/jobs/{job}/outputs/model                      401   404   200+  200+  200+  200+
POST   /api/v1/sessions/ session                             401   400   201*  201*  201*  201*
GET    /api/v1/jobs/{job}/jupyter/                           401   404   403   409   403   403
POST   /api/v1/tensorboards/ jobs                            401   404   400+  400+  400+  400+
GET    /api/v1/tensorboards/{tensorboard}/                   401   404   404   200   404   404
DELETE /api/v1/tensorboards/{tensorboard}/                   401   404   404   204*  404   404
GET    /api/v1/tensorboards/{tensorboard}/tunnel/            401   404   404   426   404   404
GET    /api/v1/sweeps/                                       401   200   200+  200+  200+  200+
POST   /api/v1/sweeps/ sweep                                 401   400   201*  201*  201*  201*
GET    /api/v1/sweeps/{sweep}/                               401   404   200+  200+  200+  200+
POST   /api/v1/sweeps/{sweep}/cancel/                        401   404   403   200*  200*  200*
GET    /api/v1/teams/                                        401   200   200+  200+  200+  200+
GET    /api/v1/teams/vision/                                 401   404   200+  200+  200+  200+
GET    /api/v1/teams/vision/queue/                           401   404   200+  200+  200+  200+
GET    /api/v1/teams/vision/usage/?format=csv                401   404   200   200   200   200
GET    /api/v1/teams/vision/code/                            401   404   200   200   200   200
POST   /api/v1/teams/vision/code/ chunk_list                 401   404   200   200   200   200
POST   /api/v1/teams/vision/code/chunks/ chunk               401   404   200*  200*  200*  200*
GET    /api/v1/teams/vision/secrets/                         401   404   200+  200+  200+  200+
POST   /api/v1/teams/vision/secrets/ secret                  401   404   201*  201*  201*  201*
DELETE /api/v1/teams/vision/secrets/SHARED/                  401   404   204*  204*  204*  204*
DELETE /api/v1/teams/vision/secrets/OWN/?personal=true       401   404   404   204*  404   404
GET    /api/v1/efficiency/                                   401   200   200   200   200   200+
GET    /api/v1/efficiency/?team=vision                       401   404   200   200   200   200+
GET    /api/v1/efficiency/?pool=classified-cluster/a100      401   403   403   403   403   200+
GET    /api/v1/goodput/?team=vision                          401   404   200   200   200   200
GET    /api/v1/usage/?by=team,member,cluster                 401   200   200+  200+  200+  200+
GET    /api/v1/clusters/                                     401   200   200+  200+  200+  200+

GET    /admin/login/                                         in    403   403   403   403   302
POST   /admin/login/ admin_password                          in    403   403   403   403   302
GET    /admin/logout/                                        302   302   302   302   302   405
POST   /admin/logout/                                        302   302   302   302   302   200*
"""

# All but the admin are sent to sign in. The cells are the admin's, for GET and for POST.
_ADMIN_PAGES = """
/admin/                                                                       200   200
/admin/jobs/                                                                  200   200
/admin/jsi18n/                                                                200   405
/admin/password_change/                                                       302   302
/admin/password_change/done/                                                  200   405
/admin/autocomplete/?app_label=quotas&model_name=membership&field_name=user   200   405
/admin/r/{job_type}/{job}/                                                    302   302
/admin/accounts/user/{teammate}/password/                                     200   200
/admin/jobs/cluster/{cluster}/preflight/                                      200   200
/admin/nowhere/                                                               404   404
"""

# The admin's cells for a POST to a model's pages. The forms are empty, and a deletion is confirmed.
_ADMIN_MODELS = """
accounts/token      {token}        403   403   403
accounts/user       {teammate}     200   200   403
auditlog/logentry   {change}       403   403   403
jobs/cluster        {cluster}      200   200   200
jobs/job            {job}          403   403   403
jobs/node           {node}         403   403   403
jobs/nodefault      {fault}        403   403   403
jobs/pool           {pool}         200   200   200
jobs/refusal        {refusal}      403   403   403
jobs/volume         {volume}       200   200   302*
quotas/allocation   {allocation}   403   403   403
quotas/gputype      a100           200   302*  403
quotas/quota        {quota}        200   200   302*
quotas/team         {team}         200   200   403
"""

_ADMIN_ACTIONS = """
accounts/token   {token}     revoke             302*
jobs/cluster     {cluster}   check_clusters     200
jobs/cluster     {cluster}   add_pools          302
jobs/cluster     {cluster}   drain              302*
jobs/cluster     {cluster}   write_off          302*
jobs/cluster     {cluster}   reopen             302*
jobs/cluster     {cluster}   remove_unknown_attempts   302
jobs/cluster     {cluster}   delete_selected    200
jobs/job         {job}       cancel             302*
jobs/node        {node}      quarantine_nodes   302*
jobs/node        {node}      release_nodes      302*
jobs/node        {node}      probe_nodes        302*
jobs/refusal     {refusal}   try_again          302*
quotas/team      {team}      pause              302*
quotas/team      {team}      resume             302*
"""


@dataclass(frozen=True)
class Row:
    method: str
    address: str
    cells: tuple[str, ...]
    body: str = ""
    action: str = ""
    selected: str = ""

    def __str__(self):
        return f"{self.method} {self.address} {self.body or self.action}".strip()


def _lines(table):
    return [line.split() for line in table.splitlines() if line]


def _admins(method, address, cell, **more):
    return Row(method, address, (*["in"] * (len(PEOPLE) - 1), cell), **more)


def _rows():
    for method, address, *rest in _lines(_ROUTES):
        yield Row(method, address, tuple(rest[-len(PEOPLE) :]), *rest[: -len(PEOPLE)])
    pages = _lines(_ADMIN_PAGES)
    for model, pk, add, change, delete in _lines(_ADMIN_MODELS):
        pages += [
            (f"/admin/{model}/", "200", "200"),
            (f"/admin/{model}/add/", add, add),
            (f"/admin/{model}/{pk}/", "302", "302"),
            (f"/admin/{model}/{pk}/history/", "200", "200"),
            (f"/admin/{model}/{pk}/change/", "200", change),
            (f"/admin/{model}/{pk}/delete/", "403" if delete == "403" else "200", delete),
        ]
    for address, get, post in pages:
        yield _admins("GET", address, get)
        yield _admins("POST", address, post, body="confirmed")
    for model, pk, action, cell in _lines(_ADMIN_ACTIONS):
        yield _admins("POST", f"/admin/{model}/", cell, action=action, selected=pk)


ROWS = list(_rows())
