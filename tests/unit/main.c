#include "unit.h"

int main(void)
{
    return test_containers() + test_copy() + test_formats() + test_frozen() + test_placement() != 0;
}
