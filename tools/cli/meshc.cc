#include "tools/cli/commands.h"

int main(int argc, char** argv) { return meshc::runCommand({argv + 1, argv + argc}); }
