"""The one table of thresholds for stalled jobs and slow cards. None of them was tried on a card.

They come from these published readings:

- Hung cards showed 100% load at about 70 W: https://github.com/NVIDIA/nccl/issues/968
- A hung GB10 showed 96% load: https://github.com/eugr/spark-vllm-docker/issues/260
- An H100 drew 152 W of 700 W in a hang: https://github.com/NVIDIA/nccl/issues/1550
- An H100 drew 250 W in light training: https://github.com/simplescaling/s1/issues/125
- Hung H100s drew 100 W after 500 to 690 W: https://github.com/NVIDIA-NeMo/Speech/issues/9291
- A waiting V100 drew 66 W of 300 W: https://github.com/zai-org/GLM-130B/issues/32
- Working A100s drew 308 to 353 W of 500 W: https://github.com/CHTC/templates-GPUs/pull/24
- GB200s had 24% memory activity and 32% tensor activity before a hang:
  https://github.com/marin-community/marin/issues/7344
- The power cap is harmless at high power: https://github.com/mlfoundations/open_clip/issues/703
- A T4's clock fell from 1,590 to about 900 MHz: https://github.com/mlcommons/inference_results_v0.5/issues/20
- Cards of one model differ in speed by 8%, and by up to 22%: https://arxiv.org/abs/2208.11035
- A model server without requests can look stalled: https://github.com/sgl-project/sglang/issues/6085
- Some Radeon cards report full load while they are idle: https://github.com/ROCm/amdgpu/issues/153

No reading was found for how much of the time a card must be throttled.
"""

# Readings are summarized in steps of this length, which end at its multiples in Unix time.
STEP_SECONDS = 300
# The shortest spell. It is longer than the 10 minutes after which PyTorch gives up on an NCCL collective by default.
SPELL_STEPS = 3
# How many steps before a stall show the job's earlier behavior, and how many of them must show work.
EARLIER_STEPS = 72
WORKING_STEPS = 3
# A stall must last this many times as long as an earlier one that the job came out of, such as a checkpoint.
LONGER_THAN_EARLIER_PAUSE = 1.5
# A spell that is first seen this soon after the oldest readings may have begun before them.
UNKNOWN_START_SECONDS = 3600

# The mean load of a card that waits in a collective, and the lowest of one that is considered busy.
FULL_LOAD = 0.95
BUSY_LOAD = 0.5

# The highest peaks that are near idle, and the lowest earlier ones from which that is a fall.
QUIET_MEMORY_ACTIVITY, WORKING_MEMORY_ACTIVITY = 0.03, 0.10
QUIET_TENSOR_ACTIVITY, WORKING_TENSOR_ACTIVITY = 0.02, 0.08
# The most of its earlier power that a stalled card draws, if memory or tensor activity fell too, and if not.
# A waiting H100 drew 152 W, and a lightly loaded one 250 W. Waiting cards drew 22% of their limit.
STALLED_POWER = 0.75
STALLED_POWER_ALONE = 0.4
# Where power is the only sign, its lowest reading must be this part of its highest, as waiting draws an even power.
EVEN_POWER = 0.8
# A step whose peak power is this many times that of the waiting card is no part of the stall.
WORKING_POWER = 1.5

# The part of the time for which a card is throttled when a spell is reported, and the least that continues a spell.
THROTTLED_TIME, STILL_THROTTLED_TIME = 0.5, 0.1
# The same for a card's clock, as a part of its peers'. Cards of one model differed by up to 22% in speed.
SLOW_CLOCK, STILL_SLOW_CLOCK = 0.7, 0.8
# The most of its peers' power that a slow card draws. With more, heavier work under the power cap explains its clock.
SLOW_POWER = 0.9
# The least of its peers' load that a slow card has. With less, the driver may have lowered its clock for lighter work.
SLOW_LOAD = 0.8
