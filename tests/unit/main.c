#include "unit.h"

int main(void)
{
    return test_containers() + test_formats() != 0;
}
