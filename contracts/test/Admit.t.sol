// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import "./Fixture.sol";

contract AdmitTest is Deployed {
    function admitRefused(Consortium.Admission[] memory list, bytes4 selector) private {
        vm.expectRevert(selector);
        consortium.admit(list);
    }

    function test_refusesMalformedAdmissions() public {
        bytes4 bad = Consortium.BadAdmission.selector;
        admitRefused(new Consortium.Admission[](0), bad);
        admitRefused(admission(address(0), 1), bad);
        admitRefused(admission(node(1), 0), bad);
        admitRefused(admission(node(1), 8), bad);
        Consortium.Admission[] memory list = admission(node(1), 1);
        list[0].name = text(257);
        admitRefused(list, TextTooLong.selector);
        (list[0].name, list[0].organisation) = ("", text(257));
        admitRefused(list, TextTooLong.selector);
        (list[0].organisation, list[0].encryptionKey) = ("", new bytes(257));
        admitRefused(list, TextTooLong.selector);
    }

    function test_refusesAnAccountThatCannotBeFunded() public {
        vm.expectRevert(Consortium.FundingFailed.selector);
        consortium.admit{value: 1}(admission(address(release), 1));
    }

    function test_refusesToRevokeAStranger() public {
        vm.expectRevert(Consortium.NotAdmitted.selector);
        consortium.revoke(OUTSIDER);
    }

    function test_refusesALongEndpoint() public {
        admit(node(1), 1);
        refused(node(1), TextTooLong.selector);
        consortium.announce(text(257), "key");
        announce(1, text(256));
        require(consortium.isReachable(node(1)));
    }

    function test_sharesTheFunds() public {
        Consortium.Admission[] memory list = new Consortium.Admission[](2);
        (list[0], list[1]) = (admission(node(1), 1)[0], admission(node(2), 3)[0]);
        consortium.admit{value: 10}(list);
        same(node(1).balance, 5, "first");
        same(node(2).balance, 5, "second");
        require(!consortium.isPublisher(node(1)) && consortium.isPublisher(node(2)) && consortium.isNode(node(2)));
    }

    function test_anAccountIsItsOwnOrganisationUnlessOneIsNamed() public {
        (employer[1], employer[3]) = ("clinic", "clinic");
        runTask(1, 4);
        same(seatAt(3).organisation, seatAt(1).organisation, "colleagues");
        same(inspector.electorateOf(task).length, 3, "organisations");
        employer[3] = "another";
        admit(node(3), 1);
        same(seatAt(3).organisation, seatAt(1).organisation, "a running task keeps what it began with");
    }
}
