/* A Modbus server on libmodbus, which shares no code with Propbench.
 * With a descriptor it serves RTU there; without, TCP on a free port, which it prints. */
#include <arpa/inet.h>
#include <errno.h>
#include <modbus/modbus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    modbus_mapping_t *map = modbus_mapping_new(8, 8, 20, 20);
    uint8_t request[MODBUS_MAX_ADU_LENGTH];
    modbus_t *line;
    if (count > 1) {
        line = modbus_new_rtu("unused", 115200, 'N', 8, 1);
        modbus_set_slave(line, 7);
        modbus_set_socket(line, atoi(arguments[1]));
        printf("0\n");
        fflush(stdout);
    } else {
        struct sockaddr_in address;
        socklen_t size = sizeof address;
        line = modbus_new_tcp("127.0.0.1", 0);
        int listener = modbus_tcp_listen(line, 1);
        getsockname(listener, (struct sockaddr *)&address, &size);
        printf("%d\n", ntohs(address.sin_port));
        fflush(stdout);
        modbus_tcp_accept(line, &listener);
    }
    map->tab_input_bits[5] = 1;
    map->tab_registers[10] = (uint16_t)-125;
    for (int served = 0;; served++) {
        /* The engine runs until coil 2 is set, which its head gets hot enough to call for. */
        float rpm = map->tab_bits[2] ? 0 : 4321.5;
        uint32_t bits;
        memcpy(&bits, &rpm, sizeof bits);
        map->tab_input_registers[0] = bits & 0xFFFF;
        map->tab_input_registers[1] = bits >> 16;
        map->tab_registers[11] = served < 60 ? 1805 : 2400;
        int size = modbus_receive(line, request);
        if (size > 0) modbus_reply(line, request, size, map);
        if (size < 0 && errno != EMBBADCRC && errno != ETIMEDOUT) return 0;
    }
}
