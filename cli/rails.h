/* An endpoint's rails, and the settings in force on each, for people and as JSON. */
#ifndef CLI_RAILS_H
#define CLI_RAILS_H

#include "report.h"

#include <verbena.h>

/* "traffic class 106, service level 0, P_Key 0xffff, ACK timeout 18" */
struct report_text rails_settings(const vb_rail *rail);

/* Two indented lines for each rail. */
void rails_print(const vb_rail *rails);

json_t *rails_json(const vb_rail *rails);

#endif
