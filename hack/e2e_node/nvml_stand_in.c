/* A library that the agent loads as it would NVIDIA's. It has four cards, and knows only who they are. */
#include <stdio.h>

int nvmlInitWithFlags(unsigned flags) { return 0; }

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned *count) {
  *count = 4;
  return 0;
}

/* A handle is the card's index plus one, as it must not be null. */
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *card) {
  *card = index + 1;
  return 0;
}

int nvmlDeviceGetUUID(long card, char *text, unsigned size) {
  snprintf(text, size, "GPU-%ld", card - 1);
  return 0;
}

int nvmlDeviceGetName(long card, char *text, unsigned size) {
  snprintf(text, size, "Tesla T4");
  return 0;
}
