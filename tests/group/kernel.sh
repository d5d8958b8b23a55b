#!/bin/bash
# Collective operations on a kernel driver, inside tools/kernel-vm.
set -euo pipefail

group_collectives 'every_pattern_verifies_at_3_ranks'
group_failures 'disagreeing_on_one_piece*'
group_collectives 'nobody_leaves_a_barrier*'
group_failures 'every_survivor_names_a_killed_rank'
