#include "cm/cm.h"

#include "base/wait.h"

const char *cm_call = "";

static struct mutex lock = MUTEX_INITIALIZER;
static _Thread_local bool holds_lock;

void cm_lock(void)
{
    mutex_lock(&lock);
    holds_lock = true;
}

void cm_unlock(void)
{
    holds_lock = false;
    mutex_unlock(&lock);
}

bool cm_holds_lock(void)
{
    return holds_lock;
}
