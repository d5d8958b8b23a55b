/* A fabric whose file system fills up refuses, and carries on. Run it with a small /dev/shm. */
#include "fixture.h"

TEST(a_full_file_system_is_an_error_and_no_crash)
{
    struct pair p = pair_connect((struct end_options){0});
    struct ibv_qp_init_attr attr = {
        .send_cq = p.a->cq, .recv_cq = p.a->cq, .cap = {1, 4096, 1, 32, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp, *last = NULL;
    for (unsigned count = 0; (qp = ibv_create_qp(p.a->device->pd, &attr)); count++) {
        CHECK(count < 40);
        last = fixture_keep(OBJECT_QP, qp);
    }
    CHECK_EQ(errno, ENOMEM);
    exchange(p.a, p.b, 8);
    exchange(p.a, p.b, 5000);
    fixture_destroy(last);
    fixture_keep(OBJECT_QP, ibv_create_qp(p.a->device->pd, &attr));
}
