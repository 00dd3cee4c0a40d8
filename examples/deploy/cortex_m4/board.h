/* Writes to the debugger's console. */
void print(const char *text);
void print_number(unsigned number);
