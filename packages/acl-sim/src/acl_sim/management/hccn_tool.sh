#!/bin/sh
# The queries of hccn_tool that tell whether a card's network ports are up.

# Sets $state for the card with this physical number.
look_at() {
    card=0
    IFS=:
    for place in $ACL_SIM_CARD_PLACES; do
        if [ "$place" = "$1" ]; then
            state=UP
            [ "$ACL_SIM_FAULT:${ACL_SIM_FAULT_CARD:-$card}" = "card-port-down:$card" ] && state=DOWN
            return
        fi
        card=$((card + 1))
    done
    echo "hccn_tool: there is no device $1" >&2
    exit 1
}

case "$ACL_SIM_CHIP_FAMILY $*" in
910*" -i $2 -link -g")
    look_at "$2"
    echo "link status: $state"
    ;;
910*" -i $2 -link_stat -g")
    look_at "$2"
    echo "[device $2]link up count       : 1"
    ;;
"950 -g -dev_info -i $4")
    look_at "$4"
    echo "| UDie ID | Port ID | Speed Ability(Gbps) | Port Type | Link Status | Media Type |"
    printf "| 0       | %s       | 400                 | UB        | %-11s | Electrical |\n" 4 UP 5 "$state"
    ;;
*)
    echo "acl-sim: hccn_tool $* is not modelled for this chip" >&2
    exit 2
    ;;
esac
